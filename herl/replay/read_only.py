from herl.replay.saving import ReadOnly as ReadOnly  # until merged

checksum = list  # until merged
