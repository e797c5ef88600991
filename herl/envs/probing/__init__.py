# until merged
