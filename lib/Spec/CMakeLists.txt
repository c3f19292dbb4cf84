moegen_library(spec moegen_support)
moegen_embed(moegen_spec embedded_models models.json)
