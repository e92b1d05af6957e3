"""Every metric, declared once. The worker, the dashboards and the manual's table all start from these.

No label holds anything that a device or a labeller sent.
"""

from typing import Literal, NamedTuple

Kind = Literal["counter", "gauge", "histogram"]


class Metric(NamedTuple):
    name: str
    kind: Kind
    labels: tuple[str, ...]
    meaning: str


OF_EVERY_WORKER: list[Metric] = []
OF_THE_MONITOR: list[Metric] = []  # For the whole deployment, from the one worker that is the monitor.


def _own(name: str, kind: Kind, labels: str, meaning: str) -> Metric:
    OF_EVERY_WORKER.append(Metric(f"deixis_{name}", kind, tuple(labels.split()), meaning))
    return OF_EVERY_WORKER[-1]


def _monitored(name: str, labels: str, meaning: str) -> Metric:
    OF_THE_MONITOR.append(Metric(f"deixis_{name}", "gauge", tuple(labels.split()), meaning))
    return OF_THE_MONITOR[-1]


UTTERANCES = _own("utterances_total", "counter", "model route context_status", "Answers that Kafka confirmed")
INTENTS = _own(
    "intents_total",
    "counter",
    "model segment intent",
    "The same by intent, added with each tally. Private ones are left out",
)
DIALOGUE_CONTEXT = _own(
    "dialogue_context_total",
    "counter",
    "kind",
    "Answers with a `prompt`, with earlier `turns`, or whose dialogue was `degraded`",
)
DEAD_LETTERS = _own("dead_letters_total", "counter", "topic cause", "Records sent to the dead-letter topic")
SKIPPED = _own(
    "skipped_records_total",
    "counter",
    "topic cause",
    "Records that Kafka `deleted` or `compacted` before they were read",
)
LATE_SCREENS = _own(
    "late_screens_total", "counter", "", "Screens that came after an answer which would have used them"
)
LATE_PROMPTS = _own(
    "late_prompts_total", "counter", "", "Prompts that came after an answer which would have used them"
)
REBALANCES = _own("rebalances_total", "counter", "", "Times that this worker was assigned partitions")
LATENCY = _own(
    "latency_seconds", "histogram", "", "From fetching an utterance to Kafka confirming its answer"
)
ANSWER_AGE = _own(
    "answer_age_seconds", "histogram", "", "From an utterance's record time to Kafka confirming its answer"
)
INFERENCE = _own("inference_seconds", "histogram", "model", "A model's time for its part of a batch")
BATCH_SIZE = _own("batch_size", "histogram", "", "Utterances in a batch")
LAG = _own(
    "lag_records",
    "gauge",
    "input topic partition",
    "Records not yet finished, in the partitions that this worker owns. `input` is `utterances`, "
    "`screens` or `prompts`",
)
READY = _own("ready", "gauge", "", "0 while it is not in the consumer group, or the brokers do not answer")
REDIS_UP = _own("redis_up", "gauge", "", "0 while context cannot be stored or read")
MODEL = _own(
    "model_info", "gauge", "model role device", "What is `serving`, any `canary` or `shadow`, and where"
)
ROLLOUT_FAILING = _own("rollout_failing", "gauge", "", "1 while it cannot load a model of the rollout")
TRIAL_FAILURES = _own(
    "trial_failures_total", "counter", "model", "Batches on which a canary or shadow raised"
)
SHADOW = _own(
    "shadow_answers_total",
    "counter",
    "model segment difference",
    "A shadow's answers, by the first part that differs from the served one: `none`, `intent`, `slots` or "
    "`referent`",
)
SAMPLE_RATE = _own("sample_rate", "gauge", "segment", "The share of traffic that is meant to be sampled")
SAMPLES = _own("samples_total", "counter", "segment model", "Answers that were sampled")
SHED = _own(
    "monitoring_shed_total",
    "counter",
    "kind",
    "`answers` that sampling had no time for, `records` that it could not send, and `shadow` requests",
)
UNREADABLE = _own(
    "monitoring_unreadable_total",
    "counter",
    "topic",
    "Labels, samples and tallies that this worker could not read while it was the monitor",
)

UPDATED = _monitored(
    "monitor_updated_timestamp_seconds", "", "The figures below take in all that Kafka had by then"
)
F1 = _monitored("f1", "model segment task average", "F1 over the last 24 hours, from 0 to 1")
F1_BOUND = _monitored(
    "f1_bound", "model segment task average bound", "Its 95% interval's `low` and `high` ends"
)
LABEL_F1 = _monitored("label_f1", "model segment task label", "The F1 of one intent or slot")
LABEL_F1_BOUND = _monitored(
    "label_f1_bound", "model segment task label bound", "The ends of that F1's 95% interval"
)
LABEL_PRECISION = _monitored(
    "label_precision", "model segment task label", "The precision of one intent or slot"
)
LABEL_RECALL = _monitored("label_recall", "model segment task label", "The recall of one intent or slot")
LABEL_MENTIONS = _monitored(
    "label_mentions", "model segment task label", "How often it was predicted or expected in labelled samples"
)
REFERENT = _monitored(
    "referent_accuracy", "model segment", "Among samples whose label says which item was meant"
)
REFERENT_BOUND = _monitored(
    "referent_accuracy_bound", "model segment bound", "The ends of that accuracy's 95% interval"
)
WINDOW = _monitored(
    "window_events", "model segment kind", "The last 24 hours' `answers`, `samples` and `labelled` samples"
)
COVERAGE = _monitored("label_coverage", "model segment", "The share of those samples that have a label")
UNMATCHED = _monitored(
    "unmatched_labels", "", "Labels received in that time that are of none of those samples"
)
ESTIMATE = _monitored(
    "estimated_accuracy",
    "model segment window",
    "The intent accuracy that confidence predicts, over `1h` and `24h`. It uses no labels",
)
CONTEXT_CHANGED = _monitored(
    "context_changed",
    "model part window",
    "The share of contextual requests whose `intent`, or any of whose `answer`, differs without context",
)
REFERENCE = _monitored(
    "drift_reference_info", "model source", "Drift is measured against `examples` or `traffic`"
)
DRIFT_SCORE = _monitored("drift_score", "segment feature", "From 1 the feature has drifted")
DRIFT_SHARE = _monitored(
    "drift_share",
    "segment feature trait side",
    "The `expected` and `observed` shares of each trait that moved",
)
