moegen_library(models moegen_kinds)
moegen_embed(moegen_models embedded_models models.json)
