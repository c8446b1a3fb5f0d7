//! Mistakes in policies: each is named, and none deletes anything or shows a Secret.

use super::*;

#[test]
fn an_invalid_policy_names_the_cause_and_deletes_nothing() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.policy("p", "{}");
    let imported = fleet.wait_for_import("p-edge");
    let spec = fleet.get(LIFECYCLE, "p-edge")["spec"].take();

    let selecting = |text| format!("source: {{group: example.com, resource: widgets, selectorTemplate: '{text}'}}");
    let twice = "{key: a, resource: secrets, nameTemplate: a}";
    #[rustfmt::skip]
    let mistakes: [(&str, &str, &[&str]); 11] = [
        ("nameTemplate: '{{ .source'",                          "InvalidTemplate",  &["nameTemplate: line 1"]),
        ("creationCondition: ''",                               "InvalidTemplate",  &["creationCondition is empty"]),
        (&selecting("{{ if false }}true"),                      "InvalidTemplate",  &["selectorTemplate", "{{ end }} is missing"]),
        ("template: '{{ if false }}{{ lookup }}{{ end }}'",     "InvalidTemplate",  &["template: line 1", r#"function "lookup""#]),
        ("references: [{key: a, resource: secrets, nameTemplate: '{{ env }}'}]", "InvalidTemplate", &["reference a", r#""env""#]),
        (&format!("references: [{twice}, {twice}]"),            "InvalidReference", &["references[1]"]),
        ("source: {group: example.org, resource: widgets}",     "UnknownKind",      &["widgets.example.org"]),
        ("source: {group: example.com, resource: Widget}",      "UnknownKind",      &["write widgets"]),
        ("source: {resource: secrets, versions: [v2]}",         "UnknownKind",      &["in v1, and not in v2"]),
        ("references: [{key: a, resource: vaults, nameTemplate: a}]", "UnknownKind", &["reference a", "vaults"]),
        ("source: {resource: bindings}",                        "NotWatchable",     &["bindings"]),
    ];
    for (changes, reason, parts) in mistakes {
        fleet.policy("p", changes);
        fleet.wait_for_problem(POLICY, "p", "Validated", reason, parts);
        fleet.wait_for(POLICY, "p", "Reconciling", reason);
        assert_eq!(fleet.get(LIFECYCLE, "p-edge")["spec"], spec, "{changes}");
        assert_eq!(fleet.get(PEDIA, "p-edge"), imported, "{changes}");
    }
    fleet.secret("edge", json!({"token": "second"}));
    fleet.wait_for_token("p-edge", "second");

    fleet.policy("p", "{}");
    fleet.wait_for(POLICY, "p", "Validated", "Success");
    fleet.assert_nothing_was_deleted();
}

#[test]
fn a_template_that_fails_when_run_has_its_text_in_the_condition_and_deletes_nothing() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.policy("p", "{}");
    let imported = fleet.wait_for_import("p-edge");

    let selector = "source: {group: example.com, resource: widgets, selectorTemplate: '{{ eq .source.spec.url 1 }}'}";
    #[rustfmt::skip]
    let mistakes = [
        (selector,                                      "source.selectorTemplate: incompatible types"),
        ("nameTemplate: '{{ .source.spec.url.host }}'", "nameTemplate: can't evaluate field host in type string"),
        ("nameTemplate: '{{ .source.spec.absent }}'",   "nameTemplate must give"),
        ("nameTemplate: '{{ .source.spec.url }}'",      "nameTemplate must give"),
    ];
    for (changes, text) in mistakes {
        fleet.policy("p", changes);
        fleet.wait_for_problem(POLICY, "p", "Reconciling", "TemplateError", &["default/edge", text]);
    }
    #[rustfmt::skip]
    let mistakes = [
        (r#"template: '{{ fail "no endpoint" }}'"#,     "no endpoint"),
        ("template: 'spec: [a'",                        "not one valid YAML document"),
        ("template: 'spec: {syncResources: pods}'",     "spec.syncResources has the wrong type"),
        (r#"template: '{{ define "a" }}{{ if 1 }}{{ template "a" }}{{ end }}{{ end }}{{ template "a" }}'"#, "recursion limit"),
    ];
    for (changes, text) in mistakes {
        fleet.policy("p", changes);
        fleet.wait_for_problem(LIFECYCLE, "p-edge", "Updating", "TemplateError", &[text]);
    }
    assert_eq!(fleet.get(PEDIA, "p-edge"), imported);
    fleet.assert_nothing_was_deleted();
}

#[test]
fn a_source_that_breaks_a_template_holds_up_no_other() {
    let fleet = Fleet::new();
    fleet.source("odd");
    fleet.source("leaving");
    let selector = r#"'{{ hasPrefix "https:" .source.spec.url }}'"#;
    fleet.policy("p", &format!("source: {{group: example.com, resource: widgets, selectorTemplate: {selector}}}"));
    fleet.wait_for_only(&["p-leaving", "p-odd"]);

    fleet.widget("odd", json!({"url": 443}));
    fleet.wait_for_problem(POLICY, "p", "Reconciling", "TemplateError", &["default/odd", "expected a string"]);
    fleet.delete("Widget", "leaving");
    fleet.source("coming");
    fleet.wait_for_only(&["p-coming", "p-odd"]);

    fleet.delete("Widget", "odd");
    fleet.wait_for_only(&["p-coming"]);
    fleet.wait_for(POLICY, "p", "Reconciling", "Success");
}

#[test]
fn no_error_shows_a_secrets_value() {
    let fleet = Fleet::with(|cluster| Host::new(cluster).args(&["--log-level=debug"]), |_| {});
    let secret = "Hunter2: [correct horse";
    fleet.secret("edge", json!({"token": secret}));
    let token = "{{ b64dec .source.data.token }}";
    let reference = json!([{"key": "a", "resource": "secrets", "nameTemplate": token}]);
    #[rustfmt::skip]
    let mistakes = [
        (POLICY,    "nameTemplate",      json!(token),                                  "TemplateError", "nameTemplate must give"),
        (LIFECYCLE, "references",        reference,                                     "TemplateError", "no valid name"),
        (LIFECYCLE, "creationCondition", json!("{{ printf .source.data }}"),            "TemplateError", "printf"),
        (LIFECYCLE, "template",          json!(format!("spec:\n  caData: {token}")),    "TemplateError", "YAML"),
        (LIFECYCLE, "template",          json!(format!("spec: {{caData: '{token}'}}")), "TemplateError", "spec.caData is not base64"),
        (LIFECYCLE, "template",          json!(format!("spec: '{token}'")),             "TemplateError", "wrong type"),
        // This one the server refuses, and it quotes the value.
        (LIFECYCLE, "template", json!(format!("metadata: {{labels: {{a: '{token}'}}}}\nspec: {{}}")), "WriteFailed", "metadata.labels"),
    ];
    for (index, (kind, field, value, reason, text)) in mistakes.into_iter().enumerate() {
        let name = format!("p{index}");
        let mut changes = json!({"source": {"resource": "secrets"}, "references": [], "nameTemplate": name});
        changes[field] = value;
        fleet.policy(&name, &changes.to_string());
        fleet.wait_for_problem(kind, &name, if kind == POLICY { "Reconciling" } else { "Created" }, reason, &[text]);
    }

    fleet.host.wait_for_log(&["metadata.labels"]);
    let objects = [POLICY, LIFECYCLE, "Event"].map(|kind| fleet.list(kind));
    for shown in [json!(objects).to_string(), fleet.host.status().to_string(), fleet.host.log()] {
        for value in ["Hunter2", "horse", &encoded(secret)] {
            let line = shown.lines().find(|line| line.contains(value));
            assert_eq!(line, None, "{value} shows");
        }
    }
}

#[test]
fn a_field_without_effect_is_named_in_a_warning() {
    let fleet = Fleet::new();
    fleet.source("edge");
    let changes = "
        references: [{key: home, resource: namespaces, namespaceTemplate: a, nameTemplate: default}]
        template: '{metadata: {name: other}, spec: {apiserver: a, tokenDate: YQ==}}'";
    fleet.policy("p", changes);
    assert_eq!(fleet.wait_for_import("p-edge")["spec"], json!({"apiserver": "a", "syncResources": []}));
    fleet.wait_for_warning("p", "IgnoredField", &["reference home", "namespaceTemplate"]);
    fleet.wait_for_warning("p-edge", "IgnoredField", &["metadata.name", "spec.tokenDate"]);
}

#[test]
fn an_oversized_object_holds_up_no_other_source_whether_or_not_the_selector_reads_all_of_it() {
    let fleet = Fleet::new();
    // Parsed whole, this takes more memory than the plugin has.
    let rows = vec![json!({"a": {"b": {"c": 0}}}); 60_000];
    fleet.create(json!({"kind": "Widget", "metadata": {"name": "bulky"}, "spec": {"rows": rows}}));
    fleet.source("edge");
    let selecting = |text| format!("source: {{group: example.com, resource: widgets, selectorTemplate: '{text}'}}");
    fleet.policy("p", &selecting("{{ not (empty .source.spec.url) }}"));
    fleet.wait_for(POLICY, "p", "Reconciling", "Success");

    fleet.policy("q", &selecting(r#"{{ has "url" (keys .source.spec) }}"#));
    fleet.wait_for_problem(POLICY, "q", "Reconciling", "TooLarge", &["default/bulky", "selectorTemplate"]);
    fleet.wait_for_only(&["p-edge", "q-edge"]);
}
