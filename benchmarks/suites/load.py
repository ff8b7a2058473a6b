"""tfr.load against the usual tf.data pipeline"""

from statistics import median

from benchmarks import checks, jobs, workloads
from benchmarks.measure import measure
from benchmarks.options import Options
from benchmarks.report import Report


def run(options: Options, report: Report) -> None:
    report.notes.append(
        "One epoch of pairs in batches of 256, from tfr's default shards. The usual pipeline is "
        "`TFRecordDataset.map(parse_single_example).batch(256).prefetch(AUTOTUNE)`. "
        "Times include building the pipeline, but not importing TensorFlow."
    )
    work = workloads.clean("pairs", options.mb)
    job = jobs.convert("tfr", work, 0)
    measure([job])
    report.data = checks.ask("epochs.py", job.out, options.runs)
    times = {name: median(result["seconds"]) for name, result in report.data.items()}
    for name, result in report.data.items():
        if result["rows"] != work.counts.rows or not result["each_once"]:
            report.faults.append(f"{name} did not give each of the {work.counts.rows:,} rows once")
        speed = f"{result['rows'] / times[name]:,.0f}"
        report.rows.append({"reader": name, "seconds": f"{times[name]:.2f}", "rows a second": speed})
    report.at_least("speed against the usual pipeline", times["parse_single_example"] / times["tfr.load"], 5)
