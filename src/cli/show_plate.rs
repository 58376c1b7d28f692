//! What the terminal shows of a plate's fit.

use crate::plate::{Exclusion, GroupFit, PlateFit};
use crate::report::brief;
use crate::store::Contrast;
use comfy_table::{Table, presets};

use super::{Caller, Ending, show};

/// A line for each reason, with its wells.
pub fn left_out(exclusions: &[&Exclusion]) -> String {
    let mut lines: Vec<(String, Vec<String>)> = Vec::new();
    for Exclusion { well, channel, reason, .. } in exclusions {
        let heading = channel.as_ref().map_or_else(
            || format!("Left out ({reason})"),
            |channel| format!("Some readings of {channel} left out ({reason})"),
        );
        match lines.iter_mut().find(|(known, _)| *known == heading) {
            Some((_, wells)) => wells.push(well.to_string()),
            None => lines.push((heading, vec![well.to_string()])),
        }
    }
    let line = |(heading, wells): (String, Vec<String>)| match wells.len() {
        ..=16 => format!("{heading}: {}.\n", wells.join(" ")),
        count => format!("{heading}: {count} wells.\n"),
    };
    lines.into_iter().map(line).collect()
}

/// Prints the fit check first, then the summary, the refits and each group against the first.
pub fn show_fit(caller: &Caller<'_>, fit: &PlateFit, contrasts: &[Contrast]) -> Ending {
    let about = |group: &GroupFit| group.label.as_ref().map_or_default(|label| format!(" for {label}"));
    for group in &fit.groups {
        caller.say(format_args!(
            "Fit check{}: {}",
            about(group),
            if group.fit_check.passed { "passed." } else { "FAILED." }
        ));
        group
            .fit_check
            .problems
            .iter()
            .chain(&group.undetermined)
            .for_each(|sentence| caller.say(format_args!("  - {sentence}")));
    }
    let ending = show::posterior(caller, &fit.posterior, None);
    for group in &fit.groups {
        show::findings(caller, &group.sampled);
        for law in &group.noise_laws {
            let better = if law.normal_over_cauchy > 0.0 { "normal" } else { "Cauchy" };
            caller.say(format_args!(
                "Noise in {}{}: sd {} + {} × Hill term; a {better} law fits better.",
                law.channel,
                about(group),
                brief(law.floor),
                brief(law.slope)
            ));
        }
        for refit in group.refits.iter().filter(|refit| !refit.converged) {
            caller.say(format_args!(
                "The refit on {}{} did not converge, and is left out.",
                refit.window,
                about(group)
            ));
        }
        if group.refits.iter().any(|refit| refit.converged) {
            caller.say(format_args!(
                "\nMedians on other windows{}. Their spread is an error that the intervals leave out.\n{}",
                about(group),
                refits(group)
            ));
        }
    }
    if fit.groups.len() > 1 {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(["", "ratio", "median", "90% interval", "P(higher)"]);
        for contrast in contrasts.iter().filter(|contrast| Some(&contrast.labels[0]) == fit.groups[0].label.as_ref()) {
            let [median, interval] =
                contrast.ratio.map_or_default(|ratio| [brief(ratio.q50), span(ratio.q05, ratio.q95)]);
            let pair = format!("{} / {}", contrast.labels[1], contrast.labels[0]);
            table.add_row([
                contrast.name.clone(),
                pair,
                median,
                interval,
                format!("{:.3}", contrast.chance_of_increase),
            ]);
        }
        caller.say(format_args!("\n{}", table.trim_fmt()));
    }
    ending
}

fn refits(group: &GroupFit) -> String {
    let mut table = Table::new();
    let converged = || group.refits.iter().filter(|refit| refit.converged);
    let windows = converged().map(|refit| refit.window.to_string());
    table
        .load_style(presets::NOTHING)
        .set_header(["".into(), "90% interval".into(), "spread".into()].into_iter().chain(windows));
    for (position, (name, [low, high])) in group.window_spread().into_iter().enumerate() {
        let own = group.sampled.posterior.summaries[position].spread;
        let medians = converged().map(|refit| brief(refit.estimates[position].1.q50));
        table.add_row([name.to_owned(), span(own.q05, own.q95), span(low, high)].into_iter().chain(medians));
    }
    table.trim_fmt()
}

fn span(low: f64, high: f64) -> String {
    format!("{} to {}", brief(low), brief(high))
}
