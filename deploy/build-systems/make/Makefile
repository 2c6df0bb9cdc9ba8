# Put a model.pt2 from torch.export.save beside this file, and run `make`.

include dealias.mk

.PHONY: all
all: model.pte model.opaque.pt2
