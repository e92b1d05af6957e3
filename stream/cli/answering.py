"""Commands that run a trained model."""

from pathlib import Path

import click
import msgspec

from models import evaluation, examples, tables
from models.bundle import Spec
from models.errors import UserError
from models.files import in_chunks, replacing
from models.readers import read_examples
from models.references import spelling
from models.references.positions import type_noun
from stream.cli.common import (
    json_option,
    load_model,
    model_option,
    print_json,
    print_lines,
    read_settings,
    warn,
)
from stream.offline.scratch import DialogueTurns, needing_room


@click.command("try")
@model_option
@click.option(
    "--item",
    "-i",
    "items",
    metavar="TYPE:NAME",
    multiple=True,
    help="An item on the screen; repeat it in display order. TYPE is an item type, or a word for one.",
)
@click.option("--focus", type=click.IntRange(1), metavar="N", help="The position of the focused item.")
@click.option("--prompt", "-p", metavar="TEXT", help="What the assistant had just said.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as `predict` does.")
@click.argument("words", nargs=-1, required=True)
def try_request(
    model: str | None,
    items: tuple[str, ...],
    focus: int | None,
    prompt: str | None,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Answer one request.

    \b
    deixis try "play the second one" -i movie:Dune -i movie:Alien
    deixis try seven -p "For how many people?"
    """
    if focus and focus > len(items):
        raise UserError(f"--focus is {focus}, but the screen has {len(items)} items")
    served = load_model(read_settings(model=model))
    if prompt is not None and not served.spec.sentences:
        warn(f"a {served.spec.variant} model does not read the prompt")
    screen = [_item(flag, n, n == focus, served.spec) for n, flag in enumerate(items, start=1)]
    try:
        asked = None if prompt is None else {"text": prompt}
        request = msgspec.json.encode({"text": " ".join(words), "screen": screen, "prompt": asked})
        (result,) = served.predict([msgspec.json.decode(request, type=examples.Query)])
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(f"cannot take that request: {error}") from None
    if as_json:
        print_lines([result])
        return
    unsure = ", unsure" if result.confidence < served.spec.threshold else ""
    rows = [["intent", f"{result.intent} ({result.confidence:.2f}{unsure})"]]
    rows += [["slot", f"{slot.label} = {slot.value!r}"] for slot in result.slots]
    meant = result.referent
    rows.append(["referent", f"{meant.position}. {meant.name!r} ({meant.type})" if meant else "none"])
    click.echo(tables.aligned(rows, left=2))


def _item(flag: str, position: int, is_focused: bool, spec: Spec) -> dict[str, object]:
    kind, colon, name = (part.strip() for part in flag.partition(":"))
    if not colon or not kind:
        raise UserError(f"--item takes TYPE:NAME, such as movie:Dune, not {flag!r}")
    if kind not in spec.item_types:
        said = type_noun(kind)
        nouns = [spelling.spell(said), spelling.spell(said.removesuffix("s"))]
        # A type's own name comes first: a movie is not a screening of one.
        own = [known for known in spec.item_types if type_noun(known) in nouns]
        if types := own + [known for noun in nouns for known in spec.targets.nouns.get(noun, ())]:
            kind = types[0]
        else:
            known = ", ".join(spec.item_types) or "none"
            warn(f"the model was not trained on the type {kind!r}; it knows {known}")
    return {"id": str(position), "type": kind, "name": name, "focused": is_focused}


@click.command()
@model_option
@click.argument("file")
def predict(model: str | None, file: str) -> None:
    """Print one result for each example in FILE, in order."""
    settings = read_settings(model=model)
    served, queries = load_model(settings), examples.read(file, examples.Query)
    if served.spec.turns > 1:
        queries = examples.in_dialogues(queries, settings.dialogue_turns, DialogueTurns())
    with needing_room():
        for chunk in in_chunks(queries):
            print_lines(served.predict(chunk))


@click.command()
@model_option
@json_option
@click.option("--mistakes", type=Path, metavar="FILE", help="Write the wrongly answered examples here.")
@click.argument("file")
def evaluate(model: str | None, as_json: bool, mistakes: Path | None, file: str) -> None:
    """Score a model on the labelled examples in FILE."""
    if mistakes and str(mistakes) == "-":
        raise UserError("--mistakes needs a file: standard output holds the figures")
    if mistakes and mistakes.exists() and mistakes.resolve().is_relative_to(Path(file).resolve()):
        raise UserError(f"--mistakes would overwrite the examples in {file}: name another file")
    settings = read_settings(model=model)
    labelled = list(examples.in_dialogues(read_examples(file), settings.dialogue_turns))
    served = load_model(settings)
    predictions = served.predict_all(labelled)
    report = evaluation.evaluate(labelled, predictions)
    if as_json:
        print_json(report)
    else:
        click.echo(f"{tables.details(report['all'])}\n\n{tables.summary(report)}")
    if mistakes:
        wrong = list(evaluation.mistakes(labelled, predictions))
        with replacing(mistakes) as written:
            written.write(msgspec.json.Encoder().encode_lines(wrong))
        click.echo(f"wrote {len(wrong)} mistakes to {mistakes}", err=True)
