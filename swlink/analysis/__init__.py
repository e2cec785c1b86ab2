"""What slave code does. Analyses ask an instruction what it reads, writes and does."""
