"""Which memory each pointer names, and what follows from that: accesses, DMA and the LDM heap."""
