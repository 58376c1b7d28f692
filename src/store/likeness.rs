//! Whether two records describe one posterior.

use serde_json::Value;

/// Numbers that a record derives from the data may round differently on another machine.
const TOLERANCE: f64 = 1e-9;
/// Options that say how a posterior is sampled, and leave it as it is.
const SAMPLER_OPTIONS: [&str; 2] = ["moves", "temperatures"];

/// The first place where two records differ, as in `, delay: "fixed" against "gamma"`.
///
/// Records of different releases needn't have the same keys, so `are_of_one_release` says whether that counts.
pub(super) fn difference(own: &Value, theirs: &Value, are_of_one_release: bool) -> Option<String> {
    match (own, theirs) {
        (Value::Object(own), Value::Object(theirs)) => own.keys().chain(theirs.keys()).find_map(|key| {
            let within = match (own.get(key), theirs.get(key)) {
                (Some(one), Some(other)) if key == "options" => {
                    let [one, other] =
                        [one, other].map(|options| without(options, |key, _| SAMPLER_OPTIONS.contains(&key)));
                    difference(&one, &other, are_of_one_release)
                }
                (Some(one), Some(other)) => difference(one, other, are_of_one_release),
                _ => are_of_one_release.then(|| ": only one has it".into()),
            };
            within.map(|within| format!(", {key}{within}"))
        }),
        (Value::Array(own), Value::Array(theirs)) if own.len() == theirs.len() => {
            own.iter().zip(theirs).find_map(|(one, other)| difference(one, other, are_of_one_release))
        }
        _ if let Some((one, other)) = own.as_f64().zip(theirs.as_f64())
            && (one - other).abs() <= TOLERANCE * one.abs() =>
        {
            None
        }
        _ => (own != theirs).then(|| format!(": {own} against {theirs}")),
    }
}

/// An object, less some of its entries.
pub(super) fn without(object: &Value, is_left_out: impl Fn(&str, &Value) -> bool) -> Value {
    let entries = object.as_object().into_iter().flatten().filter(|(key, value)| !is_left_out(key, value));
    entries.map(|(key, value)| (key, value.clone())).collect()
}
