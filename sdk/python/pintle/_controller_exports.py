"""The exports that only a controller has."""

import json

from wit_world.exports import controller
from wit_world.imports import objects, runtime

from ._errors import PermanentError, TemporaryError
from ._exports import answer, plugin, report
from ._host import millis
from ._imports import lift_event, lift_key, lower_key, text


class Mapper:
    def map(self, event: objects.Event) -> list[objects.Key]:
        keys = answer(lambda: plugin().map(plugin().description.callbacks[runtime.callback()], lift_event(event)))
        return [lower_key(key) for key in keys]


class Controller:
    def describe(self) -> str:
        return answer(lambda: json.dumps(plugin().description.document))

    def reconcile(self, key: objects.Key) -> controller.Outcome:
        try:
            delay = plugin().reconcile(lift_key(key))
            return controller.Outcome_Done() if delay is None else controller.Outcome_RequeueAfter(millis(delay))
        except PermanentError as error:
            return controller.Outcome_Terminal(controller.Failure(text(error.reason), report(error)))
        except TemporaryError as error:
            failure = controller.Failure(text(error.reason), report(error))
            retries = None if error.retries is None else min(max(error.retries, 0), 2**32 - 1)
            least = None if error.delay is None else millis(error.delay)
            return controller.Outcome_Error(controller.Retry(failure, retries, least))
        except Exception as error:
            return controller.Outcome_Error(controller.Retry(controller.Failure("Failed", report(error)), None, None))
