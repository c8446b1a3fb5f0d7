//! The language, the functions and the errors, as tables.

use pintle_sdk::serde_json::json;

use super::*;

fn data() -> Data {
    let source = json!({
        "metadata": {"name": "vc-edge", "labels": {"example.com/tier": "gold"}},
        "spec": {"port": 6443, "ratio": 0.5, "zero": 0, "null": null, "zones": ["a", "b"]},
        "status": {"conditions": [{"type": "Synced", "status": "False"}, {"type": "Ready", "status": "True"}]},
        "data": {"token": "aHVudGVyMg==", "plus": "a+b/<&>=", "pin": "73519", "binary": "/w=="},
    });
    Data::of_json(source)
}

fn render(text: &str) -> Result<String> {
    Template::required("t", text)?.render(&data())
}

#[track_caller]
fn assert_renders(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let output = render(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(output, *expected, "{text}");
    }
}

#[test]
#[rustfmt::skip]
fn the_language_is_gos() {
    assert_renders(&[
        ("{{ .source.metadata.name }}:{{.source.spec.port}}", "vc-edge:6443"),
        ("{{ .source.data.plus }}", "a+b/<&>="),
        ("{{ if .source.spec.zero }}a{{ else if .source.spec.zones }}b{{ else }}c{{ end }}", "b"),
        ("{{ with .source.absent }}a{{ else with .source.spec }}{{ .port }}{{ end }}", "6443"),
        ("{{ range $i, $zone := .source.spec.zones }}{{ $i }}{{ $zone }}{{ $.source.spec.zero }}{{ end }}", "0a01b0"),
        ("{{ range $key, $_ := .source.metadata }}{{ $key }} {{ end }}", "labels name "),
        ("{{ range .source.spec.zones }}{{ . }}{{ break }}{{ end }}", "a"),
        (r#"{{ $ok := false }}{{ range .source.status.conditions }}{{ if eq .type "Ready" }}{{ $ok = .status }}{{ end }}{{ end }}{{ $ok }}"#, "True"),
        ("{{ range 2 }}{{ if eq . 0 }}a{{ else if 1 }}b{{ end }}{{ else }}c{{ end -}} {", "ab{"),
        ("a{{/* one\ntwo */}}b {{- /* three */ -}} c", "abc"),
        ("a \n {{- 1 -}} \n b {{ -1 }}", "a1b -1"),
        (r#"{{ .source.metadata.name | trimPrefix "vc-" | printf "%s-%03d" "x" | len | lt 0 }}"#, "true"),
        ("{{ (index .source.status.conditions 1).type }}", "Ready"),
        (r#"{{ index .source "metadata" "labels" "example.com/tier" }}"#, "gold"),
        ("{{ and\n  (eq 1 1)\n  (ne 1 2)\n }}", "true"),
        (r#"{{ `a\d` }}{{ "\t\u00e9" }}"#, "a\\d\té"),
        (r#"{{ define "x" }}<{{ . }}>{{ end }}{{ template "x" 1 }}"#, "<1>"),
    ]);
}

#[test]
#[rustfmt::skip]
fn and_and_or_give_the_deciding_value_and_look_no_further() {
    assert_renders(&[
        (r#"{{ and "a" "b" }}|{{ and "a" 0 "b" }}|{{ or "" "b" "c" }}|{{ not "" }}"#, "b|0|b|true"),
        (r#"{{ and .source.absent (index .source.absent "a") }}"#, ""),
        (r#"{{ or true (fail "no") }}"#, "true"),
    ]);
}

#[test]
#[rustfmt::skip]
fn numbers_from_objects_compare_with_literals() {
    assert_renders(&[
        ("{{ eq .source.spec.port 6443 }} {{ eq .source.spec.port 80 443 6443 }}", "true true"),
        ("{{ ne .source.spec.zero 0 }} {{ gt .source.spec.port 1024 }}", "false true"),
        ("{{ eq .source.spec.ratio 0.5 }} {{ eq (len .source.spec.zones) 2 }}", "true true"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_missing_value_prints_as_nothing() {
    assert_renders(&[
        ("[{{ .source.absent }}{{ .source.absent.deeper.still }}{{ .source.spec.null }}]", "[]"),
        (r#"[{{ .references.absent.data }}{{ index .source.data "absent" }}]"#, "[]"),
        (r#"{{ eq .source.absent "" }} {{ ne .source.absent "a" }}"#, "false true"),
        ("{{ range .source.absent }}a{{ else }}b{{ end }}", "b"),
        (r#"[{{ .source.absent | b64dec | upper | toString }}{{ get .source.absent "a" }}]"#, "[]"),
        (r#"{{ hasKey .source.absent "a" }} {{ has 1 .source.absent }}"#, "false false"),
        ("this <no value> is text", "this <no value> is text"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_functions_are_sprigs() {
    assert_renders(&[
        (r#"{{ contains "c-e" "vc-edge" }} {{ hasPrefix "vc" "vc-e" }} {{ hasSuffix "vc" "vc-e" }}"#, "true true false"),
        (r#"{{ trimPrefix "a" "aab" }} {{ trimSuffix "b" "abb" }} {{ trimAll "-_" "_-a-b-" }}"#, "ab ab a-b"),
        (r#"{{ trim " a b\n" }}|{{ nospace " a b\n" }}|{{ lower "Ab" }}|{{ upper "Ab" }}"#, "a b|ab|ab|AB"),
        (r#"{{ "a.b.c" | replace "." "-" }}"#, "a-b-c"),
        (r#"{{ trunc 2 "héllo" }} {{ trunc -2 "hello" }} {{ trunc 9 "hi" }} {{ trunc -9 "hi" }}"#, "hé lo hi hi"),
        (r#"{{ substr 1 3 "hello" }} {{ substr 3 -1 "hello" }}"#, "el lo"),
        (r#"{{ indent 2 "a\nb" }}{{ nindent 1 "c" }}"#, "  a\n  b\n c"),
        (r#"{{ cat "a" nil 1 }}|{{ quote "a\"\n" 1 }}|{{ squote "a" }}|{{ toString 1 | len }}"#, r#"a 1|"a\"\n" "1"|'a'|1"#),
        (r#"{{ splitList ":" "a::b" | join "," }} {{ (split ":" "a:b")._1 }} {{ splitList "" "ab" }}"#, "a,,b b [a b]"),
        (r#"{{ regexMatch `^vc-\w+$` "vc-e" }} {{ regexFind `\d+` "a:80/1" }}"#, "true 80"),
        (r#"{{ regexReplaceAll `server: (\S+)` "server: a" "${1}!" }}"#, "a!"),
        (r#"{{ b64dec .source.data.token }} {{ b64enc "~~~?" }}"#, "hunter2 fn5+Pw=="),
        (r#"{{ sha256sum "abc" | trunc 16 }}"#, "ba7816bf8f01cfea"),
        (r#"{{ toJson .source.spec.zones }} {{ (fromJson `{"a":{"b":1}}`).a.b }} [{{ fromJson "{" }}]"#, r#"["a","b"] 1 []"#),
        (r#"{{ .source.absent | default "a" }} {{ default "a" "b" }} {{ coalesce nil 0 "c" "d" }}"#, "a b c"),
        (r#"{{ ternary "a" "b" false }} {{ empty .source.spec.zero }} {{ empty "a" }}"#, "b true false"),
        (r#"{{ get .source.data "pin" }} {{ get .source.data "absent" | eq "" }} {{ hasKey .source.spec "null" }}"#, "73519 true true"),
        (r#"{{ dict "b" 1 "a" 2 | keys }} {{ dict "a" 1 | toJson }}"#, r#"[a b] {"a":1}"#),
        (r#"{{ dig "spec" "port" 443 .source }} {{ dig "spec" "a" "b" 443 .source }}"#, "6443 443"),
        (r#"{{ first (list 1 2) }} {{ last (list 1 2) }} {{ has "b" .source.spec.zones }} [{{ first list }}]"#, "1 2 true []"),
        (r#"{{ int "7" }} {{ int64 2.9 }} {{ atoi "x" }} {{ add 1 "2" 3 }} {{ sub 1 3 }}"#, "7 2 0 6 -2"),
    ]);
}

#[test]
fn a_boolean_template_is_true_when_it_says_so_in_any_case() {
    for (text, expected) in [
        ("true", true),
        ("\n  {{ print \"True\" }} \n", true),
        ("TRUE", true),
        ("true true", false),
        ("1", false),
        ("{{ .source.absent }}", false),
    ] {
        let template = Template::required("t", text).unwrap();
        assert_eq!(template.is_true(&data()).unwrap(), expected, "{text}");
    }
}

#[test]
#[rustfmt::skip]
fn a_mistake_is_found_before_any_object_reaches_it() {
    for (text, expected) in [
        (" \n", "t is empty"),
        ("a\n{{ if }}{{ end }}", "t: line 2: "),
        ("{{ if true }}", "an {{ end }} is missing"),
        ("{{ range .a }}{{ if 1 }}{{ else if 2 }}{{ end }}", "an {{ end }} is missing"),
        (r#"{{ 1 }}{{ define "x" }}"#, "an {{ end }} is missing"),
        ("{{ 1 }}{{ end }}true", "has no block"),
        ("{{ 1 }}{{ else }}true", "has no block"),
        ("{{ if 1 }}{{ else }}{{ else }}{{ end }}", "t: line 1: "),
        ("{{ .source", "t: line 1: "),
        ("\n{{ if false }}{{ uuidv4 }}{{ end }}", r#"t: line 2: function "uuidv4" not defined"#),
        ("{{ range .a }}{{ else }}{{ 1 | print (now).year }}{{ end }}", r#"function "now" not defined"#),
        (r#"{{ with env "HOME" }}{{ end }}"#, r#"function "env" not defined"#),
        (r#"{{ define "x" }}{{ toYaml . }}{{ end }}"#, r#"function "toYaml" not defined"#),
        (r#"{{ template "x" }}"#, r#"template "x" not defined"#),
    ] {
        let error = Template::required("t", text).err().expect(text);
        assert_eq!(error.reason(), "InvalidTemplate");
        assert!(error.message().contains(expected), "{text}: {error}");
    }
}

#[test]
#[rustfmt::skip]
fn a_failure_names_its_cause_and_no_value() {
    for (text, expected) in [
        ("{{ .source.data.token.more }}", "can't evaluate field more in type string"),
        ("{{ eq .source.data.token 1 }}", "incompatible types for comparison"),
        ("{{ range .source.data.token }}{{ end }}", "cannot range over string"),
        ("{{ index .source.absent 0 }}", "index of untyped nil"),
        ("{{ index .source.spec.zones (atoi .source.data.pin) }}", "index out of range"),
        ("{{ $absent }}", "$absent"),
        ("{{ printf .source.data }}", "printf got a value that it cannot use"),
        ("{{ len (atoi .source.data.pin) }}", "len got a value that it cannot use"),
        ("{{ slice .source.data.token (atoi .source.data.pin) }}", "slice got a value that it cannot use"),
        ("{{ range $a, $b := atoi .source.data.pin }}{{ end }}", "an action got a value"),
        ("{{ upper .source.data }}", "error calling upper: expected a string, got map"),
        ("{{ hasPrefix .source.data.token }}", "wrong number of arguments: want 2, got 1"),
        ("{{ .source.data.token | b64dec | b64dec }}", "error calling b64dec: the value is not base64"),
        ("{{ b64dec .source.data.binary }}", "the value is binary"),
        (r#"{{ regexMatch (print "(" .source.data.token) "" }}"#, "not a valid regular expression"),
        (r#"{{ fail "no endpoint" }}"#, "error calling fail: no endpoint"),
        ("{{ fail .source.data.token }}", "computed text is not shown"),
        (r#"{{ indent -1 "a" }}"#, "the width must be from 0 to 1000"),
        ("{{ range 1000000000 }}{{ end }}", "more than 100000 iterations"),
        (r#"{{ range 9999 }}{{ indent 1000 "" }}{{ end }}"#, "the output is over"),
        (r#"{{ define "x" }}{{ template "x" }}{{ end }}{{ template "x" }}"#, "recursion limit"),
    ] {
        let error = render(text).expect_err(text);
        assert_eq!(error.reason(), "TemplateError", "{text}: {error}");
        assert!(error.message().contains(expected), "{text}: {error}");
        for secret in ["aHVudGVyMg", "hunter2", "73519"] {
            assert!(!error.message().contains(secret), "{text}: {error}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn every_way_to_reach_a_field_finds_it() {
    assert_renders(&[
        (r#"{{ index . "source" "spec" "port" }}"#, "6443"),
        (r#"{{ with .source.metadata }}{{ index $ "source" "spec" "port" }}{{ end }}"#, "6443"),
        ("{{ $all := . }}{{ $all.source.spec.port }}", "6443"),
        ("{{ (.source).spec.port }}", "6443"),
        ("{{ .source.spec.port }} {{ len .source.spec }} {{ .source.spec.zero }}", "6443 5 0"),
        ("{{ range .source.absent }}{{ else }}{{ .source.spec.port }}{{ end }}", "6443"),
        ("{{ if 1 }}{{ .source.spec.port }}{{ end }}", "6443"),
        (r#"{{ define "a" }}{{ $.spec.port }}{{ end }}{{ template "a" .source }}"#, "6443"),
        (r#"{{ block "a" . }}{{ .source.spec.port }}{{ end }}"#, "6443"),
    ]);
}

#[test]
fn what_is_too_large_or_too_deep_fails_only_the_template_that_reads_it() {
    let (large, deep) = (json!(vec![0; 100_000]), (0..200).fold(json!([]), |inner, _| json!([inner])));
    let data = Data::of_json(json!({"large": large, "deep": deep, "name": "edge"}));
    let render = |text| Template::required("t", text).unwrap().render(&data);
    assert_eq!(render("{{ .source.name }}").unwrap(), "edge");
    assert_eq!(render("{{ len .source.large }}").unwrap_err().reason(), "TooLarge");
    assert_eq!(render("{{ len .source.deep }}").unwrap_err().reason(), "Malformed");
}

#[test]
fn reading_only_some_fields_gives_what_reading_the_whole_object_would() {
    let maps = ["", ".metadata", ".metadata.labels", ".metadata.annotations", ".data", ".absent", ".absent.deeper"];
    let others = [".spec.port", ".spec.null", ".spec.zones", ".data.pin", ".data.pin.deeper"];
    for path in maps.into_iter().chain(others) {
        let keys = ["name", "pin", "null", "absent", "example.com/tier", "0", ""];
        let calls = keys.into_iter().flat_map(|key| ["get", "hasKey"].map(|it| format!("{it} .source{path} {key:?}")));
        for action in calls.chain(["name", "absent"].map(|field| format!(".source{path}.{field}"))) {
            let outcome = |text: String| render(&text).map_err(|error| error.message().to_owned());
            let whole = outcome(format!("{{{{ $all := . }}}}{{{{ {action} }}}}"));
            assert_eq!(outcome(format!("{{{{ {action} }}}}")), whole, "{action}");
        }
    }
    assert_renders(&[(r#"{{ hasKey $ "source" }} {{ hasKey .references "absent" }}"#, "true false")]);
}
