"""Is it keeping up?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import SHARE, About, Panel, board, graph, listing, number, quantiles, rate, series
from stream import metrics
from stream.metrics import Metric


def dashboard() -> Dashboard:
    rows = {
        "Now": _now(),
        "Keeping up": _pace(),
        "Context": _context(),
        "Rollout": _rollout(),
        "What went wrong": _faults(),
    }
    return board("deixis-service", "deixis: service health", "now-3h", rows)


def _about(title: str, metric: Metric, unit: str = "ops") -> About:
    return About(title, f"{metric.meaning}.", unit)


def _now() -> list[Panel]:
    five_minutes = "Over the last five minutes."
    return [
        number(About("Workers", "Those that are reading from Kafka."), {"": f"sum({series(metrics.READY)})"}),
        number(About("Answers", five_minutes, "ops"), {"": series("deixis:answers:rate5m")}),
        number(
            About("Waiting", "Utterances that are not yet answered."),
            {"": series("deixis:waiting_utterances")},
        ),
        number(
            About("Answer age, p99", five_minutes, "s"),
            {"": series("deixis:answer_age_seconds:p99_5m")},
            bad_from=5,
        ),
        number(
            About("Degraded", five_minutes, SHARE), {"": series("deixis:degraded:ratio5m")}, bad_from=0.01
        ),
        number(
            About("Workers without Redis", "They answer without context."),
            {"": f"sum(1 - {series(metrics.REDIS_UP)})"},
            bad_from=1,
        ),
    ]


def _pace() -> list[Panel]:
    batches = rate(metrics.BATCH_SIZE, suffix="_sum"), rate(metrics.BATCH_SIZE, suffix="_count")
    return [
        graph(
            _about("Answers by route", metrics.UTTERANCES), {"{{route}}": rate(metrics.UTTERANCES, "route")}
        ),
        graph(
            _about("Answers by worker", metrics.UTTERANCES),
            {"{{instance}}": rate(metrics.UTTERANCES, "instance")},
        ),
        graph(_about("Lag", metrics.LAG, "short"), {"{{topic}}": f"sum by (topic) ({series(metrics.LAG)})"}),
        graph(_about("Answer age", metrics.ANSWER_AGE, "s"), quantiles(metrics.ANSWER_AGE), 6),
        graph(_about("Time in the worker", metrics.LATENCY, "s"), quantiles(metrics.LATENCY), 6),
        graph(
            About("Time in the model", "The share of the time that each worker's model is busy.", SHARE),
            {"{{instance}}": rate(metrics.INFERENCE, "instance", "_sum")},
            6,
        ),
        graph(_about("Batch size", metrics.BATCH_SIZE, "short"), {"mean": " / ".join(batches)}, 6),
    ]


def _context() -> list[Panel]:
    def share(query: str) -> str:
        return f"{query} / ignoring (context_status, kind) group_left () {rate(metrics.UTTERANCES)}"

    return [
        graph(
            About(
                "Screens",
                "Answers by `context.status`. A dead screen feed turns `joined` into `stale`.",
                SHARE,
            ),
            {"{{context_status}}": share(rate(metrics.UTTERANCES, "context_status"))},
        ),
        graph(
            _about("Dialogue", metrics.DIALOGUE_CONTEXT, SHARE),
            {"{{kind}}": share(rate(metrics.DIALOGUE_CONTEXT, "kind"))},
        ),
        graph(
            About("Came too late", "After an answer which would have used them.", "ops"),
            {"screens": rate(metrics.LATE_SCREENS), "prompts": rate(metrics.LATE_PROMPTS)},
        ),
    ]


def _rollout() -> list[Panel]:
    compared = rate(metrics.SHADOW, "segment, difference"), rate(metrics.SHADOW, "segment")
    return [
        graph(
            _about("Answers by model", metrics.UTTERANCES), {"{{model}}": rate(metrics.UTTERANCES, "model")}
        ),
        graph(
            _about("Shadow", metrics.SHADOW, SHARE),
            {"{{segment}}: {{difference}}": " / ignoring (difference) group_left () ".join(compared)},
        ),
        graph(
            About(
                "Rollout faults",
                "Workers that cannot load a model, and batches on which one on trial raised.",
            ),
            {
                "workers": f"sum({series(metrics.ROLLOUT_FAILING)})",
                "{{model}}": rate(metrics.TRIAL_FAILURES, "model"),
            },
        ),
    ]


def _faults() -> list[Panel]:
    return [
        graph(
            _about("Dead letters", metrics.DEAD_LETTERS), {"{{cause}}": rate(metrics.DEAD_LETTERS, "cause")}
        ),
        graph(_about("Removed unread", metrics.SKIPPED), {"{{topic}}": rate(metrics.SKIPPED, "topic")}),
        graph(
            _about("Rebalances", metrics.REBALANCES, "opm"),
            {"{{instance}}": f"60 * {rate(metrics.REBALANCES, 'instance')}"},
        ),
        graph(_about("Shed by monitoring", metrics.SHED), {"{{kind}}": rate(metrics.SHED, "kind")}, 12),
        listing(
            _about("Workers", metrics.MODEL, "short"),
            {"up": f"max by (instance, model, role, device) ({series(metrics.MODEL)})"},
        ),
    ]
