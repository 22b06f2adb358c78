//! From a node's cosine, words and links to the log-odds that it is what was asked for.

use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array, UInt64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type};
use datafusion::error::Result;
use itertools::Itertools;

use super::{Criteria, Prior, Reader, Texts};
use crate::expressions::{Property, per_query, word_scores};
use crate::storage::{ElementSet, Membership, Rows, Scoring, element};
use crate::value::Value;

/// Stands for no evidence, and gives null.
pub(super) const NONE: f64 = f64::NEG_INFINITY;
const WHOLE_PHRASE: f64 = 1.5;
/// A line on screen has few words, so one that is merely akin to the query's, as "satellite" is to
/// "telescope", brings it as near as a sentence that matches.
const MEANING_ON_SCREEN: f64 = -3.3;

/// With no more than this share of the keywords, a node gains little. Most that have any are such.
const SLIGHT_SHARE: f64 = 0.5;

/// What bears on a node's line apart from its words, as the flags below.
pub(super) type Class = u8;

const SOUND: Class = 1;
const ON_SCREEN: Class = 2;
const HAS_TEXT: Class = 4;
const LINKED: Class = 8;
/// The classes below this one are the same for every query.
pub(super) const FIXED_CLASSES: usize = LINKED as usize;

/// What holding a share of the keywords adds to the log-odds of a cosine.
const fn gain_beside_cosine(share: f64) -> f64 {
    4.0 * (share * share) * (share * share)
}

/// How a node's log-odds follows from its cosine.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub slope: f64,
    pub offset: f64,
    /// What it gets with a low cosine, or none.
    pub least: f64,
}

impl Line {
    const ABSENT: Self = Self { slope: 0.0, offset: NONE, least: NONE };

    /// How far [`Self::slight`] lies above [`Self::wordless`], where the cosine decides.
    pub const SLIGHT_GAIN: f64 = gain_beside_cosine(SLIGHT_SHARE);

    /// The line of a node that holds some `share` of the keywords.
    fn new(criteria: &Criteria, class: Class, share: f64, bonus: f64) -> Self {
        let is = |flag: Class| class & flag != 0;
        let Prior { shift, floor } = criteria.priors[usize::from(is(SOUND))][usize::from(is(LINKED))];
        let doubt = if is(ON_SCREEN) { MEANING_ON_SCREEN } else { 0.0 };
        let offset = doubt + gain_beside_cosine(share) - criteria.slope * criteria.even;
        // A name in a long passage barely moves its vector, so holding every word is enough.
        let by_words = if is(HAS_TEXT) { 7.0 * share * share - 5.0 } else { NONE };
        let (offset, least) = (offset + shift + bonus, floor.max(by_words + shift + bonus));
        Self { slope: criteria.slope, offset, least }
    }

    /// The line of a node that holds none of them.
    pub fn wordless(criteria: &Criteria, class: usize) -> Self {
        Self::new(criteria, class as Class, 0.0, 0.0)
    }

    /// The highest line of a node that is [`Favoured::slightly`].
    pub fn slight(criteria: &Criteria, class: usize) -> Self {
        Self::new(criteria, class as Class, SLIGHT_SHARE, 0.0)
    }

    /// The log-odds at a cosine, for which NaN stands if there is none.
    #[inline]
    pub fn at(&self, cosine: f32) -> f64 {
        (self.slope * f64::from(cosine) + self.offset).max(self.least)
    }

    /// The cosine from which it rises above its least and reaches some log-odds.
    pub fn cosine_for(&self, log_odds: f64) -> f32 {
        let rises = self.slope > 0.0 && self.offset > NONE;
        if rises { ((log_odds.max(self.least) - self.offset) / self.slope) as f32 } else { f32::INFINITY }
    }
}

/// The nodes that are linked or hold a keyword, ascending. Any other has the line of its fixed class, and
/// theirs are no lower than that.
pub(super) struct Favoured {
    pub strongly: Vec<u64>,
    /// Their lines are no higher than [`Line::slight`], unless they are among the former too.
    pub slightly: Vec<u64>,
}

/// Sets a flag for the nodes that pass a test.
fn mark(classes: &mut [Class], flag: Class, nodes: &UInt64Array, passes: impl Fn(u64) -> bool) {
    for (class, node) in classes.iter_mut().zip(nodes) {
        *class |= if node.is_some_and(&passes) { flag } else { 0 };
    }
}

/// One kind of evidence, but for the cosines.
pub(crate) struct Scale {
    pub reader: Reader,
    pub sound: ElementSet,
    pub screen_text: ElementSet,
    /// If words count.
    pub texts: Option<Texts>,
}

impl Scale {
    /// The type of [`Self::lines`].
    pub fn arrow() -> DataType {
        DataType::new_fixed_size_list(DataType::Float64, 3, true)
    }

    /// What each node's cosine would mean. There is a query for each, or one for all.
    pub fn lines(&self, nodes: &UInt64Array, queries: &[Value]) -> Result<ArrayRef> {
        let readings: Vec<_> = queries.iter().map(|query| self.reader.read(query)).try_collect()?;
        let by_address: AHashMap<_, _> = readings.iter().flatten().map(|it| (Arc::as_ptr(it), it)).collect();
        let addresses = readings.iter().map(|criteria| criteria.as_ref().map(Arc::as_ptr));
        let lines =
            per_query(nodes, addresses, Line::ABSENT, |it, nodes| self.lines_for(by_address[&it], nodes))?;
        let values = lines.into_iter().map(|it| [it.slope, it.offset, it.least]).collect_vec();
        let (item, values) = (Field::new_list_field(DataType::Float64, true), values.into_flattened());
        Ok(Arc::new(FixedSizeListArray::try_new(item.into(), 3, Arc::new(Float64Array::from(values)), None)?))
    }

    /// The log-odds of each cosine, on its line.
    pub fn apply(cosines: &ArrayRef, lines: &ArrayRef) -> ArrayRef {
        let lines = lines.as_fixed_size_list().values().as_primitive::<Float64Type>().values().as_chunks().0;
        let at = |&[slope, offset, least]: &[f64; 3], cosine| Line { slope, offset, least }.at(cosine);
        let cosines = cosines.as_primitive::<Float32Type>();
        let mut values = lines.iter().zip(cosines.values()).map(|(line, &it)| at(line, it)).collect_vec();
        let missing = cosines.nulls().map(|nulls| !nulls.inner());
        missing
            .iter()
            .flat_map(|it| it.set_indices())
            .for_each(|row| values[row] = at(&lines[row], f32::NAN));
        let known = BooleanBuffer::collect_bool(values.len(), |row| values[row] > NONE);
        Arc::new(Float64Array::new(values.into(), Some(NullBuffer::new(known))))
    }

    /// The flags that are the same for every query, each with its nodes in one table.
    fn fixed_flags(&self) -> Result<Vec<(Class, Membership)>> {
        let mut flags = self.texts.iter().flat_map(Texts::owners).map(|it| (HAS_TEXT, it)).collect_vec();
        for (set, flag) in [(&self.sound, SOUND), (&self.screen_text, ON_SCREEN)] {
            for rows in &set.parts {
                if rows.count()? > 0 {
                    flags.push((flag, rows.membership()?));
                }
            }
        }
        Ok(flags)
    }

    /// Some rows, divided by the class that they have for every query.
    pub(super) fn by_fixed_class(&self, rows: &Rows) -> Result<Vec<(Class, UInt64Array)>> {
        let (table, count) = (rows.table.number, rows.table.data.num_rows());
        let mask_of = |members: Membership| members.mask.unwrap_or_else(|| BooleanBuffer::new_set(count));
        let mut classes = vec![(0, mask_of(rows.membership()?))];
        for (flag, members) in self.fixed_flags()?.into_iter().filter(|it| it.1.table == table) {
            let flagged = mask_of(members);
            let halves = |(class, mask)| [(class, &mask & &!&flagged), (class | flag, &mask & &flagged)];
            classes = classes.into_iter().flat_map(halves).filter(|it| it.1.count_set_bits() > 0).collect();
        }
        let nodes = |mask: BooleanBuffer| {
            let mut nodes = Vec::with_capacity(mask.count_set_bits());
            mask.set_slices()
                .for_each(|(start, end)| nodes.extend(element(table, start)..element(table, end)));
            nodes.into()
        };
        Ok(classes.into_iter().map(|(class, mask)| (class, nodes(mask))).collect())
    }

    pub(super) fn favoured(&self, criteria: &Criteria) -> Result<Favoured> {
        let (mut strongly, mut slightly) = (criteria.linked.clone(), vec![]);
        for (table, column) in self.searched_text(criteria).iter().flat_map(|it| &it.columns) {
            let shares = table.data.word_scores(*column, Scoring::Coverage, &criteria.keywords)?;
            for &(row, share) in shares.all() {
                let is_slight = share * criteria.keyword_weight <= SLIGHT_SHARE;
                if is_slight { &mut slightly } else { &mut strongly }.push(element(table.number, row));
            }
            let phrases = table.data.word_scores(*column, Scoring::Holding, &criteria.phrase)?;
            strongly.extend(phrases.all().iter().map(|&(row, _)| element(table.number, row)));
        }
        strongly.sort();
        strongly.dedup();
        Ok(Favoured { strongly, slightly })
    }

    pub(super) fn lines_for(&self, criteria: &Criteria, nodes: &UInt64Array) -> Result<Vec<Line>> {
        let mut classes = vec![0; nodes.len()];
        for (flag, members) in self.fixed_flags()? {
            mark(&mut classes, flag, nodes, |node| members.contains(node));
        }
        if !criteria.linked.is_empty() {
            mark(&mut classes, LINKED, nodes, |node| criteria.linked.binary_search(&node).is_ok());
        }
        let wordless: [_; 2 * FIXED_CLASSES] = std::array::from_fn(|class| Line::wordless(criteria, class));
        let mut lines = classes.iter().map(|&class| wordless[usize::from(class)]).collect_vec();
        let missing = nodes.nulls().map(|nulls| !nulls.inner());
        missing.iter().flat_map(|it| it.set_indices()).for_each(|at| lines[at] = Line::ABSENT);
        let Some(text) = self.searched_text(criteria) else { return Ok(lines) };
        let shares = word_scores(text, nodes, Scoring::Coverage, &criteria.keywords)?;
        let places = shares.iter().positions(|&share| share > 0.0).collect_vec();
        let holders = UInt64Array::from_iter_values(places.iter().map(|&at| nodes.value(at)));
        let phrases = word_scores(text, &holders, Scoring::Holding, &criteria.phrase)?;
        for (at, phrase) in places.into_iter().zip(phrases) {
            let share = shares[at] * criteria.keyword_weight;
            lines[at] = Line::new(criteria, classes[at], share, WHOLE_PHRASE * phrase);
        }
        Ok(lines)
    }

    fn searched_text(&self, criteria: &Criteria) -> Option<&Property> {
        self.texts.as_ref().filter(|_| !criteria.keywords.is_empty()).map(|texts| &texts.property)
    }
}
