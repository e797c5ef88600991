# until merged: this whole folder
