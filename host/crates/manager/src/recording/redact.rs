//! Takes Secrets' values out of a whole recording.

use std::collections::HashMap;

use bytes::Bytes;
use pintle_runtime::redaction::Redactor;
use serde_json::{Value, json, value::RawValue};

use super::{
    answers::Answer,
    file::{RecordedCall, Recording},
    questions,
};

impl Recording {
    /// Learns from all of it first: a value may be logged before the Secret that holds it is read.
    pub fn redact(&mut self) {
        let redactor = self.secrets();
        self.redacted = redactor.count();
        if self.redacted == 0 {
            return;
        }
        let hide = |json: &mut Box<RawValue>| {
            *json = RawValue::from_string(redactor.json(json.get())).expect("only its strings have changed");
        };
        hide(&mut self.config);
        let is_clock =
            |call: &RecordedCall| [questions::WALL_CLOCK, questions::MONOTONIC_CLOCK].contains(&call.call.as_str());
        for RecordedCall { question, answer, error, .. } in self.calls.iter_mut().filter(|call| !is_clock(call)) {
            hide(question);
            answer.iter_mut().for_each(hide);
            if let Some(error) = error {
                error.message = redactor.text(&error.message);
                error.details = error.details.as_deref().map(|details| redactor.json(details).into());
            }
        }
        // The key must go on naming the object that the calls name.
        let key = &mut self.key;
        for part in [&mut key.cluster, &mut key.group, &mut key.kind, &mut key.namespace, &mut key.name] {
            *part = redactor.text(part).into();
        }
        self.controller = redactor.text(&self.controller);
        for part in ["reason", "message"] {
            if let Some(Value::String(text)) = self.outcome.get_mut(part) {
                *text = redactor.text(text);
            }
        }
    }

    fn secrets(&self) -> Redactor {
        let (mut redactor, mut made_one_up) = (Redactor::default(), false);
        for call in &self.calls {
            let (question, known) = (parse(call.question.get()), redactor.count());
            learn_from_write(&mut redactor, &question);
            if call.call == questions::SYNC {
                question["wanted"].as_array().into_iter().flatten().for_each(|it| learn_from_write(&mut redactor, it));
            }
            made_one_up |= redactor.count() > known;
            match call.call.as_str() {
                questions::SECRET => redactor.learn(&call.bytes()),
                _ => call.documents().for_each(|document| redactor.learn_from_document(&document)),
            }
        }
        redactor.learn_from_document(&parse(self.config.get()));
        for call in &self.calls {
            match call.call.as_str() {
                // A new password could be worked out from the bytes that it was made of.
                questions::RANDOM if made_one_up => redactor.learn(&call.bytes()),
                questions::HTTP => {
                    learn_from_headers(&mut redactor, &parse(call.question.get()));
                    learn_from_headers(&mut redactor, &parse(call.answer()));
                }
                _ => {}
            }
        }
        self.learn_from_changes(&mut redactor);
        redactor
    }

    /// An object may still hold what a Secret held before, until this reconcile's write replaces it.
    fn learn_from_changes(&self, redactor: &mut Redactor) {
        let id = |parts: [&Value; 3]| parts.map(|part| part.as_str().unwrap_or_default().to_owned());
        let mut written = HashMap::<_, Vec<_>>::new();
        for mut question in self.calls.iter().map(|call| parse(call.question.get())).filter(|it| it["body"].is_object())
        {
            let target = id([&question["kind"], &question["namespace"], &question["name"]]);
            written.entry(target).or_default().push(question["body"].take());
        }
        for read in self.calls.iter().flat_map(RecordedCall::documents) {
            let bodies = written.get(&id([&read["kind"], &read["metadata"]["namespace"], &read["metadata"]["name"]]));
            bodies.into_iter().flatten().for_each(|body| redactor.learn_from_change(&read, body));
        }
    }
}

impl RecordedCall {
    /// The answer, or a list's items one by one, so that an object too deep to parse hides no other.
    fn documents(&self) -> impl Iterator<Item = Value> {
        let items = serde_json::from_str::<Vec<&RawValue>>(self.answer());
        let texts = items.map_or_else(|_| vec![self.answer()], |items| items.into_iter().map(RawValue::get).collect());
        texts.into_iter().map(parse)
    }

    fn bytes(&self) -> Bytes {
        Bytes::load(self.answer(), &Value::Null).unwrap_or_default()
    }
}

/// A write to a Secret need not say in its body that it is one.
fn learn_from_write(redactor: &mut Redactor, question: &Value) {
    match &question["body"] {
        body if question["kind"] != "Secret" || !question["group"].is_null() => redactor.learn_from_document(body),
        Value::String(unparsed) => redactor.learn(unparsed.as_bytes()),
        Value::Array(operations) => {
            for operation in operations {
                let steps = operation["path"].as_str().unwrap_or_default().rsplit('/').filter(|step| !step.is_empty());
                let nest = |value: Value, step: &str| json!({step.replace("~1", "/"): value});
                redactor.learn_from_secret(&steps.fold(operation["value"].clone(), nest));
            }
        }
        body => redactor.learn_from_secret(body),
    }
}

/// Credentials that came from no Secret, such as a token that an earlier response gave.
fn learn_from_headers(redactor: &mut Redactor, message: &Value) {
    for header in message["headers"].as_array().into_iter().flatten() {
        let [name, value] = [0, 1].map(|part| header[part].as_str().unwrap_or_default());
        let cookies = value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1));
        let credentials: Vec<_> = match name.to_lowercase().as_str() {
            "authorization" | "proxy-authorization" => vec![value.split_once(' ').map_or(value, |(_, rest)| rest)],
            "cookie" => cookies.collect(),
            "set-cookie" => cookies.take(1).collect(),
            _ => continue,
        };
        for credential in credentials {
            if redactor.text(credential) == credential {
                redactor.learn(credential.as_bytes());
            }
        }
    }
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use pintle_core::{Digest, Key};

    use super::*;

    fn redacted(calls: Value) -> String {
        let file = json!({
            "format": "pintle-recording", "version": 1, "hostVersion": "", "recordedAt": "", "controller": "",
            "digest": Digest::of(b""), "key": Key::default(), "config": {}, "memoryBytes": 0, "timeoutMs": 0,
            "redacted": 0, "seed": {"base64": ""}, "calls": calls, "outcome": {},
        });
        let mut recording = Recording::parse(file.to_string().as_bytes()).unwrap();
        recording.redact();
        serde_json::to_string(&recording.calls).unwrap()
    }

    #[test]
    fn a_patch_that_the_server_never_echoed_is_redacted_and_so_are_the_random_bytes_behind_it() {
        let random =
            json!({"call": "runtime.random-bytes", "question": {"count": 6}, "answer": {"base64": "AAECAwQF"}});
        assert!(redacted(json!([random])).contains("AAECAwQF"));
        for body in [
            json!({"stringData": {"a": "correct-horse"}}),
            json!([{"op": "add", "path": "/stringData/a", "value": "correct-horse"}]),
            json!("{\"stringData\": correct-horse"),
        ] {
            let patch = json!({"call": "api.patch", "question": {"kind": "Secret", "body": body}, "unanswered": true});
            let calls = redacted(json!([random, patch]));
            assert!(!calls.contains("horse") && !calls.contains("AAECAwQF"), "{calls}");
        }
    }

    #[test]
    fn a_token_from_one_response_is_redacted_once_a_request_presents_it() {
        let login =
            json!({"status": 200, "headers": [["set-cookie", "id=oatmeal; Path=/"]], "body": {"text": "horse1"}});
        let calls = redacted(json!([
            {"call": "http.send", "question": {}, "answer": login},
            {"call": "http.send", "question": {"headers": [["Authorization", "Bearer horse1"]]}, "unanswered": true},
        ]));
        assert!(!calls.contains("horse") && !calls.contains("oatmeal") && calls.contains("Bearer "), "{calls}");
    }
}
