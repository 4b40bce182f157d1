from .analysis import classify_crop as classify_crop
from .analysis import segment_crop as segment_crop
from .grouping import group_textures as group_textures
from .remapping import restore_crop as restore_crop
from .synthesis import fit_synthesizer as fit_synthesizer
