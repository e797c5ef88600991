# A curriculum: diverse goals at first, goals close to the wanted ones later.
_target_: herl.replay.CurriculumSelector
