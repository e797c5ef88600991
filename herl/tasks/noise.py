from herl.tasks.corrections import bonus_bounds as bonus_bounds  # until merged
from herl.tasks.corrections import noise_reach as noise_reach  # until merged
from herl.tasks.corrections import plausible_goals as plausible_goals  # until merged
