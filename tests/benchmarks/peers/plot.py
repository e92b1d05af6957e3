"""A panel of bars for each figure."""

import matplotlib
from matplotlib.figure import Figure

OURS, THEIRS = "#1f6fb2", "#a9b1b9"


def draw(columns, by_engine, path):
    figure = Figure(figsize=(10, 1.6), layout="constrained")
    colours = [OURS if engine == "deixis" else THEIRS for engine in by_engine]
    panels = figure.subplots(1, len(columns), sharey=True)
    for panel, title, values in zip(panels, columns, zip(*by_engine.values(), strict=True), strict=True):
        panel.bar_label(panel.barh(list(by_engine), values, color=colours), fmt="{:,.0f}", padding=3)
        panel.set(xticks=[], xlim=(0, 1.45 * max(*values, 1)))
        panel.set_title(title, fontsize=9, loc="left")
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "deixis"}):
        figure.savefig(path, metadata={"Date": None})
