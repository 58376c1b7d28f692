//! From readings to corrected curves, with a reason for everything that is left out.

use std::sync::OnceLock;

use serde::Serialize;

use super::background::{Background, remove_autofluorescence};
use super::curve::Curve;
use super::growth::{self, Window};
use super::selection::Sample;
use super::{Selection, Variables};
use crate::error::{Error, Result};
use crate::input::{Channel, PlateMap, Reading, Readings, Source, Well};

/// A well needs this many valid readings in each channel.
pub(super) const FEWEST_READINGS: usize = 3;
/// A detector that writes no marker shows its limit by giving the channel's top value this often in a row.
const SATURATED_RUN: usize = 4;

/// A well or some of its readings that a fit doesn't use.
#[derive(Clone, Debug, Serialize)]
pub struct Exclusion {
    /// The well.
    pub well: Well,
    /// The channel, unless the whole well is left out.
    pub channel: Option<String>,
    /// The times of the readings in that channel.
    #[serde(rename = "times_h")]
    pub hours: Vec<f64>,
    /// Why.
    pub reason: String,
}

impl Exclusion {
    pub(super) fn of_well(well: Well, reason: impl Into<String>) -> Self {
        Self { well, channel: None, hours: Vec::new(), reason: reason.into() }
    }

    /// Nothing, if there are no `times`.
    pub(super) fn of_readings(well: Well, channel: &str, times: Vec<f64>, reason: &str) -> Option<Self> {
        (!times.is_empty()).then(|| Self { well, channel: Some(channel.into()), hours: times, reason: reason.into() })
    }
}

/// A well's curves.
#[derive(Clone, Debug)]
pub(super) struct Curves {
    pub density: Curve,
    /// One for each of the circuit's channels.
    pub signals: Vec<Curve>,
}

/// A well to be fitted.
#[derive(Clone, Debug)]
pub(super) struct Culture {
    pub sample: Sample,
    pub curves: Curves,
    smooth: OnceLock<Curves>,
}

impl Culture {
    /// The curves with less noise, for rates that depend on a measured level.
    pub fn smooth_curves(&self) -> &Curves {
        /// Over so many hours each way, a parabola follows even fast growth to a part in a thousand.
        const REACH: f64 = 0.6;
        self.smooth.get_or_init(|| Curves {
            density: self.curves.density.smoothed(REACH),
            signals: self.curves.signals.iter().map(|signal| signal.smoothed(REACH)).collect(),
        })
    }
}

/// A plate that is ready to fit.
#[derive(Clone, Debug)]
pub struct Plate {
    pub(super) cultures: Vec<Culture>,
    /// Chosen wells that didn't grow, which the check on growth still counts.
    pub(super) stalled: Vec<Sample>,
    /// How far a well's own blank density may be from the one subtracted.
    pub(super) blank_scatter: f64,
    /// How far the mean of those may be from it.
    pub(super) blank_error: f64,
    /// Below this density, a rate per cell means nothing.
    pub(super) least_density: f64,
    pub(super) dose_units: Vec<String>,
    pub(super) map: Source,
    /// The names that the file gives the fluorescence channels.
    pub channels: Vec<String>,
    /// The times that are fitted.
    pub window: Window,
    /// How the readings were corrected, in sentences.
    pub corrections: Vec<String>,
    /// What was left out.
    pub exclusions: Vec<Exclusion>,
}

impl Plate {
    /// Chooses, corrects and screens the wells, and sets the window.
    pub fn prepare(readings: &Readings, map: &PlateMap, variables: &Variables, selection: &Selection) -> Result<Self> {
        let names = [&variables.density].into_iter().chain(&variables.channels);
        let channels: Vec<&Channel> = names.map(|name| readings.channel(name)).collect::<Result<_>>()?;
        if channels[1..].iter().any(|channel| channel.name == channels[0].name) {
            return Err(Error::Usage(format!("{:?} can't be both the density and a reporter", channels[0].name)));
        }
        let roles = selection.roles(map, variables)?;
        let mut screen = Screen::new(&channels, roles.exclusions);
        let unmapped = channels[0].wells.keys().filter(|&&well| map.wells().all(|mapped| mapped != well));
        screen.exclusions.extend(unmapped.map(|&well| Exclusion::of_well(well, "not on the plate map")));

        let culture =
            |sample: Sample| Some(Culture { curves: screen.curves(sample.well)?, sample, smooth: OnceLock::new() });
        let mut cultures: Vec<Culture> = roles.samples.into_iter().filter_map(culture).collect();
        let mut controls =
            |wells: &[Well]| Vec::from_iter(wells.iter().filter_map(|&well| Some((well, screen.curves(well)?))));
        let (mut blanks, mut dark_controls) = (controls(&roles.blanks), controls(&roles.dark_controls));
        let Screen { mut exclusions, mut corrections, .. } = screen;
        if cultures.is_empty() {
            let cause = format!("has fewer than {FEWEST_READINGS} valid readings for each of the chosen wells");
            return Err(readings.source.place().error(cause));
        }

        let usual_gain = growth::usual_gain(&cultures);
        let grows = |curves: &Curves| usual_gain.is_none_or(|usual| growth::grows(&curves.density, usual));
        let contaminated = blanks.extract_if(.., |(_, curves)| usual_gain.is_some() && grows(curves));
        exclusions.extend(contaminated.map(|(well, _)| Exclusion::of_well(well, "a blank in which something grew")));
        let stalled =
            Vec::from_iter(cultures.extract_if(.., |culture| !grows(&culture.curves)).map(|culture| culture.sample));
        let stalled_controls = dark_controls.extract_if(.., |(_, curves)| !grows(curves)).map(|(well, _)| well);
        let not_grown = stalled.iter().map(|sample| sample.well).chain(stalled_controls);
        exclusions.extend(not_grown.map(|well| Exclusion::of_well(well, "did not grow")));
        for (flag, named, left) in
            [("blank", &selection.blank, &blanks), ("autofluorescence", &selection.autofluorescence, &dark_controls)]
        {
            if !named.is_empty() && left.is_empty() {
                return Err(Error::Usage(format!(
                    "no well of --{flag} can serve: each is excluded, unread, or grew against its role"
                )));
            }
        }

        let background = Background::find(&blanks, &cultures, selection.blank_density, usual_gain.is_some())?;
        corrections.push(background.description.clone());
        let corrected = cultures.iter_mut().map(|culture| &mut culture.curves);
        corrected
            .chain(dark_controls.iter_mut().map(|(_, curves)| curves))
            .for_each(|curves| background.remove_from(curves));
        let typical = Curve::median(&Vec::from_iter(cultures.iter().map(|culture| &culture.curves.density)));
        let least_density = (5.0 * background.scatter).max(0.01 * typical.peak());
        if typical.peak() <= 2.0 * least_density {
            let cause =
                format!("the chosen wells' density in {:?} stays too near the blank to give rates", channels[0].name);
            return Err(readings.source.place().error(cause));
        }
        corrections.push(remove_autofluorescence(&dark_controls, &mut cultures, least_density));

        exclusions.sort_by_key(|exclusion| exclusion.well);
        Ok(Self {
            window: Window::choose(&typical, least_density, usual_gain.is_some(), selection)?,
            cultures,
            stalled,
            blank_scatter: background.scatter,
            blank_error: background.error,
            least_density,
            dose_units: roles.dose_units,
            map: map.source.clone(),
            channels: channels[1..].iter().map(|channel| channel.name.clone()).collect(),
            corrections,
            exclusions,
        })
    }

    /// The number of wells to be fitted.
    pub fn wells(&self) -> usize {
        self.cultures.len()
    }
}

/// Takes the valid readings out of the channels, of which the first is the density.
struct Screen<'a> {
    channels: &'a [&'a Channel],
    /// The value at which each channel's detector saturates, if it shows one.
    ceilings: Vec<Option<f64>>,
    /// Whether each channel's own times are unusable.
    off_the_clock: Vec<bool>,
    exclusions: Vec<Exclusion>,
    corrections: Vec<String>,
}

impl<'a> Screen<'a> {
    fn new(channels: &'a [&'a Channel], exclusions: Vec<Exclusion>) -> Self {
        let off_the_clock: Vec<bool> = channels.iter().map(|channel| is_off_the_clock(channel, channels[0])).collect();
        let corrections = (channels.iter().zip(&off_the_clock).filter(|(_, is_off)| **is_off))
            .map(|(channel, _)| {
                format!("The times of {} are not the clock's, so each cycle takes the density's time.", channel.name)
            })
            .collect();
        Self {
            channels,
            ceilings: channels.iter().map(|channel| ceiling(channel)).collect(),
            off_the_clock,
            exclusions,
            corrections,
        }
    }

    fn curves(&mut self, well: Well) -> Option<Curves> {
        let mut curves = (0..self.channels.len()).map(|channel| self.curve(well, channel));
        Some(Curves { density: curves.next()??, signals: curves.collect::<Option<_>>()? })
    }

    fn curve(&mut self, well: Well, channel: usize) -> Option<Curve> {
        let readings_of = |channel: usize| self.channels[channel].wells.get(&well).map_or(&[][..], Vec::as_slice);
        let clock = readings_of(if self.off_the_clock[channel] { 0 } else { channel });
        let name = &self.channels[channel].name;
        let (mut curve, mut faults) = (Vec::new(), Vec::<(String, Vec<f64>)>::new());
        for (reading, hours) in readings_of(channel).iter().zip(clock.iter().map(|reading| reading.seconds / 3600.0)) {
            let reason = match reading.value {
                Err(marker) => format!("marked {marker} by the instrument"),
                Ok(value) if Some(value) == self.ceilings[channel] => format!("saturated at {value}"),
                Ok(value) => {
                    curve.push((hours, value));
                    continue;
                }
            };
            match faults.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, times)) => times.push(hours),
                None => faults.push((reason, vec![hours])),
            }
        }
        self.exclusions.extend(
            faults.into_iter().filter_map(|(reason, times)| Exclusion::of_readings(well, name, times, &reason)),
        );
        if curve.len() < FEWEST_READINGS {
            self.exclusions
                .push(Exclusion::of_well(well, format!("fewer than {FEWEST_READINGS} valid readings of {name}")));
            return None;
        }
        Some(curve.into_iter().collect())
    }
}

/// The top value, if some well climbs into it and stays. A curve that levels off by itself gets there by small steps.
fn ceiling(channel: &Channel) -> Option<f64> {
    let top = channel.wells.values().flatten().filter_map(|reading| reading.value.ok()).reduce(f64::max)?;
    let hits_it = |readings: &Vec<Reading>| {
        readings.windows(SATURATED_RUN + 2).any(|run| {
            run[2..].iter().all(|reading| reading.value == Ok(top))
                && run[0].value.is_ok_and(|before| before < 0.995 * top)
        })
    };
    channel.wells.values().any(hits_it).then_some(top)
}

/// Some i-control exports time luminescence by its own reading time: as many cycles as the density, in far less time.
fn is_off_the_clock(channel: &Channel, density: &Channel) -> bool {
    let span = |readings: &[Reading]| readings[readings.len() - 1].seconds - readings[0].seconds;
    channel.wells.iter().all(|(well, own)| {
        density.wells.get(well).is_some_and(|clock| own.len() == clock.len() && span(own) < 0.5 * span(clock))
    })
}
