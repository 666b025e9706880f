"""The YAML formats that come from OpenFusion: their shapes, their `plugin` values and the keys that we leave out."""
