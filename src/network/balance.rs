//! What the change between two frames leaves open about the reaction counts, and how each part is dealt with.

use super::lattice::Lattice;
use super::reaction::Reaction;
use crate::cells::Method;

/// Reactions that make one change or its opposite. Only their net count matters to the data.
#[derive(Clone, Debug)]
pub(super) struct Channel {
    pub forward: Vec<usize>,
    pub backward: Vec<usize>,
}

/// Channels whose net counts can be traded against each other.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub channels: Vec<usize>,
    /// A basis of those trades, with an entry for each of `channels`.
    pub directions: Vec<Vec<f64>>,
    /// The mixes of the directions along which sampled counts jump in turn.
    pub trades: Vec<Vec<f64>>,
    /// Where the walker's place along the directions is sampled, the first of its values for an interval.
    pub first_slot: Option<usize>,
}

/// A network's reactions, sorted into channels and groups.
#[derive(Clone, Debug)]
pub(super) struct Balance {
    pub channels: Vec<Channel>,
    pub groups: Vec<Group>,
    pub lattice: Lattice,
    /// The values that are sampled for each interval.
    pub slots: usize,
}

impl Balance {
    /// With [`Method::Gibbs`] each reaction is a channel, and nothing is summed. Fails if the numbers grow too large.
    pub fn new(reactions: &[Reaction], method: Method) -> Option<Self> {
        let (mut channels, mut changes) = (Vec::<Channel>::new(), Vec::<Vec<i64>>::new());
        for (reaction, Reaction { change, .. }) in reactions.iter().enumerate() {
            let channel_of = |sign: i64| {
                let is_alike = |known: &Vec<i64>| known.iter().zip(change).all(|(known, own)| *known == sign * own);
                changes.iter().position(is_alike).filter(|_| method == Method::Marginal)
            };
            match (channel_of(1), channel_of(-1)) {
                (Some(channel), _) => channels[channel].forward.push(reaction),
                (_, Some(channel)) => channels[channel].backward.push(reaction),
                (None, None) => {
                    channels.push(Channel { forward: vec![reaction], backward: Vec::new() });
                    changes.push(change.clone());
                }
            }
        }

        let lattice = Lattice::new(&changes)?;
        let mut members: Vec<Vec<usize>> = (0..channels.len()).map(|channel| vec![channel]).collect();
        let touches = |direction: &[i64], channels: &[usize]| channels.iter().any(|&channel| direction[channel] != 0);
        for direction in &lattice.null_space {
            let joined: Vec<_>;
            (joined, members) = members.into_iter().partition(|channels| touches(direction, channels));
            members.push(joined.concat());
        }
        let mut slots = 0;
        let group = |channels: Vec<usize>| {
            let own = lattice.null_space.iter().filter(|direction| touches(direction, &channels));
            let directions: Vec<Vec<f64>> =
                own.map(|direction| channels.iter().map(|&channel| direction[channel] as f64).collect()).collect();
            // The cost of a sum grows as a power of its dimensions.
            let first_slot = (directions.len() > usize::from(method == Method::Marginal)).then_some(slots);
            slots += first_slot.map_or(0, |_| directions.len());
            Group { channels, trades: first_slot.map_or_default(|_| trades(&directions)), directions, first_slot }
        };
        let groups = members.into_iter().map(group).collect();
        Some(Self { channels, groups, lattice, slots })
    }

    /// Whether a walker knows how often a reaction completed.
    pub fn is_counted(&self, reaction: usize) -> bool {
        let is_alone = |&channel: &usize| {
            self.channels[channel].forward == [reaction] && self.channels[channel].backward.is_empty()
        };
        self.groups.iter().any(|group| group.summed().is_none() && group.channels.iter().any(is_alone))
    }
}

/// Each direction alone, and the shortest sums and differences of two in which some channel cancels.
///
/// A rare reaction that two directions share would otherwise hold both still.
fn trades(directions: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let count = directions.len();
    let mix = |one: usize, other: usize, sign: f64| {
        Vec::from_iter((0..count).map(|direction| f64::from(direction == one) + sign * f64::from(direction == other)))
    };
    let mut pairs = Vec::new();
    for (one, other) in (0..count).flat_map(|one| (0..one).map(move |other| (one, other))) {
        for sign in [1.0, -1.0] {
            let steps = directions[one].iter().zip(&directions[other]).map(|(own, theirs)| (*own, sign * theirs));
            if steps.clone().any(|(own, theirs)| own * theirs < 0.0) {
                pairs.push((steps.map(|(own, theirs)| (own + theirs).abs()).sum::<f64>(), mix(one, other, sign)));
            }
        }
    }
    pairs.sort_by(|one, other| one.0.total_cmp(&other.0));
    let alone = (0..count).map(|direction| mix(direction, direction, 0.0));
    alone.chain(pairs.into_iter().take(2 * count).map(|(_, mix)| mix)).collect()
}

impl Group {
    /// The direction along which the counts are summed out, if there is one.
    pub fn summed(&self) -> Option<&[f64]> {
        self.directions.first().filter(|_| self.first_slot.is_none()).map(Vec::as_slice)
    }
}
