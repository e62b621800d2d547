"""From a request to its task, and from the task to its result. Fronts and the bulk process take the same steps."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from skydew.detection.imagery.image import Mapper
from skydew.runtime import second_core
from skydew.service.gauges import Gauges
from skydew.service.request import SMALL_BODY, Receipt, Request
from skydew.service.result import Result
from skydew.service.routes import ROUTES
from skydew.service.scheduling.priority import Priority, lower_priority
from skydew.service.scheduling.scheduler import Gone, Scheduler
from skydew.service.scheduling.ticket import Ticket
from skydew.service.scheduling.watchdog import BULK_SECONDS, FRONT_SECONDS, Watchdog
from skydew.service.served.catalogue import Catalogue
from skydew.service.served.kinds import KINDS
from skydew.service.served.model import ServedModel
from skydew.service.settings import Settings
from skydew.service.task import Task
from skydew.stages import Stages

# Even the smallest request takes about this share of the reference request's time.
_LEAST_UNITS = 0.25


class Pipeline:
    """One process's models and scheduler. Use it from the event loop."""

    def __init__(self, settings: Settings, gauges: Gauges) -> None:
        self._settings = settings
        self._scheduler = Scheduler(settings, gauges)
        self._is_front = gauges.is_front
        self._preparers = ThreadPoolExecutor(2, "prepare", lower_priority, (Priority.ONLINE,))
        self.watchdog = Watchdog(FRONT_SECONDS if gauges.is_front else BULK_SECONDS)
        self.catalogue = Catalogue()

    async def open_second_core(self, model: ServedModel) -> None:
        """Let a front's model use a second core. Its helper threads take the priority of the one that opens them."""
        if self._is_front and self._settings.workers > 1:
            await asyncio.get_running_loop().run_in_executor(self._preparers, model.open_second_core)

    async def prepare(self, request: Request, receipt: Receipt) -> tuple[Task, Ticket]:
        """Choose the model for a request, and measure its work."""
        unread = perf_counter() - receipt.arrived
        route = ROUTES[request.route]

        def prepare() -> tuple[Task, Ticket]:
            model = self.catalogue.choose(route.kind, request)
            receipt.served_by = model.label
            task = route.prepare(model, request)
            return task, self._ticket(request, model, task, receipt.arrived, unread)

        def prepare_watched() -> tuple[Task, Ticket]:
            with self.watchdog.watching():
                return prepare()

        if len(request.body) <= SMALL_BODY and KINDS[route.kind].prepares_quickly(request):
            return prepare()
        return await asyncio.get_running_loop().run_in_executor(self._preparers, prepare_watched)

    async def run(self, task: Task, ticket: Ticket, gone: Gone, mapper: Mapper = map) -> Result:
        """Refuse the task, or compute it when its time comes."""

        def compute() -> Result:
            stages = Stages()
            stages.seconds["queue"] = perf_counter() - ticket.arrived
            stages.start()
            with self.watchdog.watching(ticket.cost), second_core(ticket.has_second_core):
                result = task.compute(ticket.size, mapper, stages)
            stages.lap("encode")
            result.size = ticket.size
            result.seconds = stages.seconds
            return result

        try:
            return await self._scheduler.run(ticket, compute, gone)
        finally:
            task.close()

    def _priority(self, request: Request, model: ServedModel, task: Task) -> Priority:
        if not self._is_front or task.units > model.largest_front_units:
            return Priority.BULK
        if task.units > 1 or request.will_wait or not ROUTES[request.route].predicts:
            return Priority.PATIENT
        return Priority.ONLINE

    def _ticket(self, request: Request, model: ServedModel, task: Task, arrived: float, unread: float) -> Ticket:
        """Give a task its priority, its costs and its deadline."""
        priority = self._priority(request, model, task)
        # A lighter size is only for a client that is in a hurry.
        sizes = task.sizes[:1] if request.will_wait or priority is Priority.BULK else task.sizes
        if request.shadowed_size and request.shadowed_size in model.costs:
            sizes = [request.shadowed_size]
        return Ticket(
            priority,
            costs={size: model.costs[size] * max(task.units, _LEAST_UNITS) for size in sizes},
            pace_on_one_core=model.paces[priority],
            arrived=arrived,
            allowed=(request.deadline_ms or self._settings.deadline_ms * max(1, task.units)) / 1000,
            unread=unread,
            memory=task.memory,
            pace_on_two_cores=model.pace_on_two_cores if priority is Priority.ONLINE else None,
            holds_interpreter=task.holds_interpreter,
        )
