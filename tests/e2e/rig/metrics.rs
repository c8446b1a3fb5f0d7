//! A page of Prometheus metrics.

pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series that match a selector such as `name{label="value"}`, if there are any.
    pub fn get(&self, selector: &str) -> Option<f64> {
        let (name, labels) = split(selector);
        let samples = self.0.lines().filter(|line| !line.starts_with('#'));
        samples
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(series, _)| {
                let (its_name, its_labels) = split(series);
                its_name == name && labels.iter().all(|label| its_labels.contains(label))
            })
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    /// The same, for series that must exist.
    #[track_caller]
    pub fn value(&self, selector: &str) -> f64 {
        let Some(value) = self.get(selector) else {
            let namesakes = self.0.lines().filter(|l| l.starts_with(split(selector).0));
            panic!("no {selector} among {:#?}", namesakes.collect::<Vec<_>>());
        };
        value
    }
}

/// A series' name, and its labels with no closing quotes.
fn split(series: &str) -> (&str, Vec<&str>) {
    match series.split_once('{') {
        Some((name, "}")) => (name, Vec::new()),
        Some((name, labels)) => (name, labels.trim_end_matches("\"}").split("\",").collect()),
        None => (series, Vec::new()),
    }
}
