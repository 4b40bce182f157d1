"""The small network that the published proposal fits to rank each periodicity."""

import flax.linen as nn
import jax

from npp_jax.model.encoders.base import NetworkInputs
from npp_jax.model.network import PatternNetwork, SnakeMLP


class RankingMLP(PatternNetwork):
    """A Snake MLP on the periodic features, which receives the position at its last hidden layer.

    With so little capacity for position, it cannot compensate for a wrong periodicity.
    """

    widths: tuple[int, ...]
    channels: int

    @nn.compact
    def __call__(self, inputs: NetworkInputs) -> tuple[jax.Array, jax.Array]:
        network = SnakeMLP(self.widths[:-1], self.channels, second_widths=self.widths[-1:])
        return network(
            inputs._replace(position=inputs.position[:, :0], secondary=(inputs.position,))
        )
