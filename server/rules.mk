$(BUILD)/embedded/openapi.c: proto/openapi.yaml

include server/page/rules.mk
