//! From a node's cosine, words and links to the log-odds that it is what was asked for.

use std::sync::Arc;
use std::time::Duration;

use ahash::AHashMap;
use arrow::array::{Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array, UInt64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{Criteria, Evidence, Judge, Prior, Texts};
use crate::error::Result;
use crate::expressions::{per_query, word_scores};
use crate::guard::Guard;
use crate::storage::{ElementSet, Scoring};
use crate::value::Value;

/// Stands for no evidence, and gives null.
const NONE: f64 = f64::NEG_INFINITY;
const WHOLE_PHRASE: f64 = 1.5;
/// A line on screen has few words, so one that is merely akin to the query's, as "satellite" is to
/// "telescope", brings it as near as a sentence that matches.
const MEANING_ON_SCREEN: f64 = -3.3;
/// How long a thread waits for another that is reading a query, before it reads for itself. It cannot
/// wait for ever, since the judge's own queries may need that thread.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// A slope, an offset and a floor. The log-odds is `slope * cosine + offset`, or the floor if greater.
type Line = [f64; 3];

const NO_LINE: Line = [0.0, NONE, NONE];

/// What bears on a node's line apart from its words, as the flags below.
type Class = u8;

const SOUND: Class = 1;
const ON_SCREEN: Class = 2;
const LINKED: Class = 4;
const HAS_TEXT: Class = 8;
const CLASSES: usize = 16;

/// Sets a flag for the nodes that pass a test.
fn mark(classes: &mut [Class], flag: Class, nodes: &UInt64Array, passes: impl Fn(u64) -> bool) {
    for (class, node) in classes.iter_mut().zip(nodes) {
        *class |= if node.is_some_and(&passes) { flag } else { 0 };
    }
}

/// The line of a node that holds some `share` of the keywords.
fn line(criteria: &Criteria, class: Class, share: f64, bonus: f64) -> Line {
    let is = |flag: Class| class & flag != 0;
    let Prior { shift, floor } = criteria.priors[usize::from(is(SOUND))][usize::from(is(LINKED))];
    let doubt = if is(ON_SCREEN) { MEANING_ON_SCREEN } else { 0.0 };
    let offset = doubt + 4.0 * share.powi(4) - criteria.slope * criteria.even;
    // A name in a long passage barely moves its vector, so holding every word is enough.
    let by_words = if is(HAS_TEXT) { 7.0 * share * share - 5.0 } else { NONE };
    [criteria.slope, offset + shift + bonus, floor.max(by_words + shift + bonus)]
}

/// Asks the judge about each query once in a run.
#[derive(Clone)]
pub(crate) struct Reader {
    pub judge: Arc<dyn Judge>,
    pub guard: Arc<Guard>,
    pub evidence: Evidence,
    pub has_text: bool,
}

#[derive(Default)]
struct Readings {
    criteria: AHashMap<(Evidence, bool, Vec<u8>), Arc<Criteria>>,
    bytes: usize,
}

#[derive(Default)]
struct Turns(Mutex<()>);

impl Reader {
    /// `None` for a null.
    pub fn read(&self, query: &Value) -> Result<Option<Arc<Criteria>>> {
        if query.is_null() {
            return Ok(None);
        }
        let (readings, key) =
            (self.guard.local::<Mutex<Readings>>(0), (self.evidence, self.has_text, query.sort_key()));
        let known = || readings.lock().criteria.get(&key).cloned();
        if let Some(known) = known() {
            return Ok(Some(known));
        }
        let turns = self.guard.local::<Turns>(0);
        let _turn = turns.0.try_lock_for(LONGEST_WAIT);
        if let Some(known) = known() {
            return Ok(Some(known));
        }
        self.guard.check()?;
        let mut criteria = self.judge.criteria(self.evidence, query, self.has_text)?;
        criteria.linked.sort_unstable();
        let mut readings = readings.lock();
        readings.bytes += key.2.len()
            + size_of_val(&criteria.linked[..])
            + criteria.vector.as_deref().map_or(0, size_of_val);
        self.guard.admit(readings.bytes)?;
        Ok(Some(readings.criteria.entry(key).or_insert(Arc::new(criteria)).clone()))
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
        let lines = per_query(nodes, addresses, NO_LINE, |it, nodes| self.lines_for(by_address[&it], nodes))?;
        let (item, values) = (Field::new_list_field(DataType::Float64, true), lines.into_flattened());
        Ok(Arc::new(FixedSizeListArray::try_new(item.into(), 3, Arc::new(Float64Array::from(values)), None)?))
    }

    /// The log-odds of each cosine, on its line.
    pub fn apply(cosines: &ArrayRef, lines: &ArrayRef) -> ArrayRef {
        let lines = lines.as_fixed_size_list().values().as_primitive::<Float64Type>().values();
        let cosines = cosines.as_primitive::<Float32Type>();
        let pairs = lines.chunks_exact(3).zip(cosines.values());
        let mut values =
            pairs.map(|(line, &it)| (line[0] * f64::from(it) + line[1]).max(line[2])).collect_vec();
        let missing = cosines.nulls().map(|nulls| !nulls.inner());
        missing.iter().flat_map(|it| it.set_indices()).for_each(|at| values[at] = lines[3 * at + 2]);
        let known = BooleanBuffer::collect_bool(values.len(), |at| values[at] > NONE);
        Arc::new(Float64Array::new(values.into(), Some(NullBuffer::new(known))))
    }

    fn lines_for(&self, criteria: &Criteria, nodes: &UInt64Array) -> datafusion::error::Result<Vec<Line>> {
        let (texts, mut classes) = (self.texts.as_ref(), vec![0; nodes.len()]);
        for (set, flag) in [(&self.sound, SOUND), (&self.screen_text, ON_SCREEN)] {
            for rows in &set.parts {
                if rows.count()? > 0 {
                    let members = rows.membership()?;
                    mark(&mut classes, flag, nodes, |node| members.contains(node));
                }
            }
        }
        if !criteria.linked.is_empty() {
            mark(&mut classes, LINKED, nodes, |node| criteria.linked.binary_search(&node).is_ok());
        }
        if let Some(texts) = texts {
            mark(&mut classes, HAS_TEXT, nodes, |node| texts.holder(node).is_some());
        }
        let wordless: [_; CLASSES] = std::array::from_fn(|class| line(criteria, class as Class, 0.0, 0.0));
        let mut lines = classes.iter().map(|&class| wordless[usize::from(class)]).collect_vec();
        let missing = nodes.nulls().map(|nulls| !nulls.inner());
        missing.iter().flat_map(|it| it.set_indices()).for_each(|at| lines[at] = NO_LINE);
        let Some(Texts { property, .. }) = texts.filter(|_| !criteria.keywords.is_empty()) else {
            return Ok(lines);
        };
        let shares = word_scores(property, nodes, Scoring::Coverage, &criteria.keywords)?;
        let places = shares.iter().positions(|&share| share > 0.0).collect_vec();
        let holders = UInt64Array::from_iter_values(places.iter().map(|&at| nodes.value(at)));
        let phrases = word_scores(property, &holders, Scoring::Holding, &criteria.phrase)?;
        for (at, phrase) in places.into_iter().zip(phrases) {
            let share = shares[at] * criteria.keyword_weight;
            lines[at] = line(criteria, classes[at], share, WHOLE_PHRASE * phrase);
        }
        Ok(lines)
    }
}
