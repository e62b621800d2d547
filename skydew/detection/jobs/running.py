"""A whole job, from files to an output: what `skydew detect` and the service's jobs both run."""

from collections.abc import Sequence

from skydew.detection.detector import Detector
from skydew.detection.jobs.config import JobConfig
from skydew.detection.jobs.console import Console
from skydew.detection.jobs.inputs import files_in, printable
from skydew.detection.jobs.job import Job
from skydew.detection.jobs.tasks import MOSAIC_NAME
from skydew.detection.jobs.workspace import workspace
from skydew.detection.outputs.output import Output


def run_job(
    config: JobConfig,
    detector: Detector,
    paths: Sequence[str],
    output: Output,
    console: Console,
    ray: str | None = None,
    restart: bool = False,
) -> None:
    """Faults in single images go to the console, and the work on the others is kept for another run."""
    names = [MOSAIC_NAME] if config.mosaic else map(printable, files_in(paths))
    output.check(detector.manifest, config.options.classes, names)
    with workspace(output.job_folder, config.options.oriented, restart, console.say) as space:
        job = Job(config, detector, space.record, console)
        job.run(paths, ray)
        output.write(job, space.scratch)
        space.is_finished = job.finish()
    console.sum_up()
