"""The `Spec` of a model for some examples: its labels, and what it reads of their context."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from models.bundle import Spec, Targets
from models.examples import Example
from models.features.sentences import slot_name, type_name
from models.schema import TURNS
from models.training import ngrams
from models.training.recipe import Recipe
from models.training.suitable import variant_for
from models.variants import OF_TURNS, WITH_ACTS

_MOST_NUMBERS = 64
_FEW = 0.05  # A smaller share of examples with alternatives is too little to learn them from.
_DIALOGUE_CONTEXT = 8  # More numbers beside every token.


def describe(
    examples: Sequence[Example],
    words: tuple[str, ...],
    item_types: tuple[str, ...],
    used_for: Targets,
    recipe: Recipe,
) -> Spec:
    variant = variant_for(examples, recipe.variant)
    longest = 1 + max(len(example.earlier or ()) for example in examples)
    context = recipe.widths.context + _DIALOGUE_CONTEXT * bool(variant.dialogue)
    return Spec(
        variant=str(variant),
        widths=replace(recipe.widths, pairs=ngrams.pair_buckets(examples), context=context),
        turns=min(TURNS, longest) if variant.dialogue in OF_TURNS else 1,
        acts=_act_names(examples) if variant.dialogue in WITH_ACTS else (),
        alternatives=sum(bool(example.alternatives) for example in examples) > _FEW * len(examples),
        speech=_speech_scales(examples),
        intents=tuple(sorted({example.intent for example in examples})),
        slots=tuple(sorted({slot.label for example in examples for slot in example.slots or ()})),
        item_types=item_types,
        words=words,
        targets=used_for,
    )


def _act_names(examples: Sequence[Example]) -> tuple[str, ...]:
    """A name that only one example has is left out, and so teaches what to do with a new one."""
    counts = Counter(
        name
        for example in examples
        if example.prompt
        for act in example.prompt.acts or ()
        for name in (type_name(act.type), *([slot_name(act.slot)] if act.slot else []))
    )
    return tuple(sorted(name for name, n in counts.items() if n > 1))


def _speech_scales(examples: Sequence[Example]) -> dict[str, tuple[float, float]]:
    """The mean and standard deviation of the commonest named numbers, without their wildest values."""
    seen = defaultdict(list)
    for example in examples:
        for name, value in (example.speech or {}).items():
            if value is not None:
                seen[name].append(value)
    scales = {}
    for name in sorted(sorted(seen, key=lambda name: -len(seen[name]))[:_MOST_NUMBERS]):
        values = np.clip(seen[name], -1e30, 1e30)
        usual = values.clip(*np.quantile(values, [0.01, 0.99], method="nearest"))
        # A constant's spread is only rounding error.
        spreads = [spread for spread in (usual.std(), values.std()) if spread > 1e-9 * abs(usual.mean())]
        scales[name] = float(usual.mean()), float(spreads[0] if spreads else 1)
    return scales
