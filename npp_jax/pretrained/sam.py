"""SAM 2.1 (Ravi et al., 2024) for single images: an encoder, and a decoder of prompts."""

from typing import NamedTuple

import numpy as np

from npp_jax.pretrained.sam_decoder import SamDecoder, build_decoder
from npp_jax.pretrained.sam_encoder import SamEncoder, build_encoder

# The arrays that images need. The others track objects in video.
SAM_PREFIXES = ("vision_encoder", "mask_decoder", "prompt_encoder", "shared_", "no_memory_emb")


class Sam(NamedTuple):
    """SAM's weights."""

    encoder: SamEncoder
    decoder: SamDecoder


def build_sam(arrays: dict[str, np.ndarray]) -> Sam:
    """Build the network from arrays named as in the Hugging Face checkpoint.

    Raises:
        LookupError, ValueError: If an array is missing or has the wrong shape.
    """
    return Sam(build_encoder(arrays), build_decoder(arrays))
