"""The exports that serve a controller's webhooks."""

import json

from wit_world.exports import admission
from wit_world.imports import objects, runtime

from ._exports import answer, plugin
from ._imports import text
from ._model import Object


class Admission:
    def validate(self, request: admission.Request) -> admission.Verdict:
        return self.mutate(request).verdict

    def mutate(self, request: admission.Request) -> admission.Mutation:
        return answer(lambda: _admit(request))


class Conversion:
    def convert(self, object: objects.Object) -> str:
        return answer(lambda: plugin().convert(int(runtime.callback()), Object(object)))


def _admit(request: admission.Request) -> admission.Mutation:
    new, old = (None if handle is None else Object(handle) for handle in (request.object, request.old_object))
    verdict = plugin().admit(int(runtime.callback()), new, old, json.loads(request.details))
    refusal = verdict.refusal
    status = None if refusal is None else json.dumps({"message": text(refusal), "code": refusal.code})
    after = None if verdict.changed is None else json.dumps(verdict.changed, allow_nan=False)
    return admission.Mutation(admission.Verdict(status, [text(it) for it in verdict.warnings]), None, after)
