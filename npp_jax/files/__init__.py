"""File input and output: images, masks, reports, models, checkpoints and pretrained weights."""
