"""Training's settings. The defaults are the same for every data set."""

from msgspec import Struct

from models.bundle import Widths

SMALL = Widths(filters=32, context=16, hidden=32, tagger=64)


class Recipe(Struct, frozen=True):
    variant: str | None = None  # None takes the best for the context that the data has.
    seed: int = 0
    epochs: int | None = None  # None takes 40, or as many as fit in `most_steps` batches, but at least 5.
    least_steps: int = 400  # Small data is repeated to fill these.
    most_steps: int = 6000
    batch: int = 64
    rate: float = 6e-3
    decay: float = 0.2
    dropout: float = 0.25
    smoothing: float = 0.02
    nonsense: float = 0.03  # The least share of generated nonsense.
    push: float = 1.0  # How far the adversarial pass moves a token's vector.
    pretrained_words: int = 60_000  # The commonest are kept besides the training data's own.
    widths: Widths = Widths(context=16)

    def steps(self, examples: int) -> int:
        an_epoch = -(-examples // self.batch)
        usual = min(40 * an_epoch, max(self.most_steps, 5 * an_epoch))
        return max(self.least_steps, self.epochs * an_epoch if self.epochs else usual)
