"""Queries, panels and dashboards, in the few shapes that deixis uses."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from stream import metrics
from stream.metrics import Metric

Panel = stat.Panel | table.Panel | timeseries.Panel
Queries = Mapping[str, str]  # PromQL, by its legend or column.

SHARE = "percentunit"
_SOURCE = options.DataSourceRef("prometheus", "${datasource}")


class About(NamedTuple):
    title: str
    description: str
    unit: str = "short"


def series(metric: Metric | str, suffix: str = "", **labels: str) -> str:
    """A string is a recording rule's name. Each label's value is a regular expression."""
    name = metric if isinstance(metric, str) else metric.name
    matchers = ", ".join(
        f'{label}=~"{value}"' for label, value in {"deployment": "$deployment", **labels}.items()
    )
    return f"{name}{suffix}{{{matchers}}}"


def rate(metric: Metric, by: str = "", suffix: str = "", **labels: str) -> str:
    return f"sum by ({by}) (rate({series(metric, suffix, **labels)}[$__rate_interval]))"


def quantiles(metric: Metric) -> Queries:
    return {f"p{n}": f"histogram_quantile({n / 100}, {rate(metric, 'le', '_bucket')})" for n in (50, 99)}


def monitored(metric: Metric, by: str, **labels: str) -> str:
    """From whichever worker is the monitor, for the chosen model."""
    model_chosen = {"model": "$model"} if "model" in metric.labels else {}
    monitor = f"on (job, instance) {series('deixis:monitor')}"
    return f"max by ({by}) ({series(metric, **(model_chosen | labels))} and {monitor})"


def number(about: About, queries: Queries, width: int = 4, bad_from: float | None = None) -> stat.Panel:
    steps = [model.Threshold(None, "text"), *([model.Threshold(bad_from, "red")] if bad_from else [])]
    return (
        _filled(stat.Panel(), about, {legend: _query(q).instant() for legend, q in queries.items()})
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .text_mode(
            options.BigValueTextMode.VALUE_AND_NAME if any(queries) else options.BigValueTextMode.VALUE
        )
        .graph_mode(options.BigValueGraphMode.NONE)
        .thresholds(_thresholds(steps))
        .span(width)
        .height(4)
    )


def graph(about: About, queries: Queries, width: int = 8, line_at: float | None = None) -> timeseries.Panel:
    """A series whose legend ends in `low` or `high` is dashed."""
    dashed = [model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [4, 6]})]
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = (
        _filled(timeseries.Panel(), about, {legend: _query(q).range() for legend, q in queries.items()})
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(
            common.VizTooltipOptions()
            .mode(options.TooltipDisplayMode.MULTI)
            .sort(options.SortOrder.DESCENDING)
        )
        .override_by_regexp("/.* (low|high)$/", dashed)
        .span(width)
        .height(8)
    )
    if line_at:
        panel.thresholds(_thresholds([model.Threshold(None, "green"), model.Threshold(line_at, "red")]))
        panel.thresholds_style(
            common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED)
        )
    return panel


def listing(about: About, columns: Queries, width: int = 12, counts: Sequence[str] = ()) -> table.Panel:
    """A row for each set of labels, in the order of the first column. `counts` have no unit."""
    queries = {name: _query(q).instant().format(PromQueryFormat.TABLE) for name, q in columns.items()}
    values = [f"Value #{_ref(n)}" for n in range(len(columns))] if len(columns) > 1 else ["Value"]
    tidy = {"excludeByName": {"Time": True}, "renameByName": dict(zip(values, columns, strict=True))}
    panel = (
        _filled(table.Panel(), about, queries)
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=tidy))
        .sort_by([common.TableSortByFieldState().display_name(next(iter(columns)))])
        .span(width)
        .height(9)
    )
    for name in counts:
        panel.override_by_name(name, [model.DynamicConfigValue("unit", "short")])
    return panel


def board(uid: str, title: str, since: str, rows: Mapping[str, Sequence[Panel]]) -> dashboard.Dashboard:
    made = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["deixis"])
        .time(since, "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("deixis")
            .type(model.DashboardLinkType.DASHBOARDS)
            .tags(["deixis"])
            .include_vars(True)
        )
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(choice("deployment", metrics.MODEL.name))
    )
    number = 0
    for heading, panels in rows.items():
        made.with_row(dashboard.Row(heading).id(number := number + 1))
        for panel in panels:
            made.with_panel(panel.id(number := number + 1))
    return made


def choice(label: str, among: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(_SOURCE)
        .query(f"label_values({among}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def _filled[Kind: (stat.Panel, table.Panel, timeseries.Panel)](
    panel: Kind, about: About, queries: Mapping[str, prometheus.Dataquery]
) -> Kind:
    for n, (legend, query) in enumerate(queries.items()):
        panel.with_target(query.legend_format(legend).ref_id(_ref(n)))
    return panel.title(about.title).description(about.description).unit(about.unit).datasource(_SOURCE)


def _query(expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(_SOURCE).expr(expression)


def _ref(place: int) -> str:
    return chr(ord("A") + place)


def _thresholds(steps: list[model.Threshold]) -> dashboard.ThresholdsConfig:
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
