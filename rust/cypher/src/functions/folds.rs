//! Runs an [`Aggregator`] as a DataFusion aggregate.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use ahash::AHashSet;
use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use itertools::Itertools;
use mmkg_fusion::Guard;

use super::aggregates::{Aggregator, State};
use crate::syntax::Span;
use crate::value::{Type, decode, encode};

#[derive(Debug)]
struct Description {
    aggregator: &'static Aggregator,
    arguments: Vec<Type>,
    returns: Type,
    distinct: bool,
    span: Span,
    signature: Signature,
}

#[derive(Debug)]
pub(super) struct FoldFunction(Arc<Description>);

impl FoldFunction {
    pub fn new(
        aggregator: &'static Aggregator,
        arguments: Vec<Type>,
        returns: Type,
        distinct: bool,
        span: Span,
    ) -> Self {
        let signature = Signature::any(arguments.len(), Volatility::Stable);
        Self(Arc::new(Description { aggregator, arguments, returns, distinct, span, signature }))
    }

    fn start(&self) -> Box<Folding> {
        Box::new(Folding { description: self.0.clone(), groups: vec![], bytes: 0 })
    }
}

impl PartialEq for FoldFunction {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for FoldFunction {}

impl Hash for FoldFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl AggregateUDFImpl for FoldFunction {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        self.0.aggregator.name
    }

    fn signature(&self) -> &Signature {
        &self.0.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.0.returns.arrow())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.start())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.start())
    }
}

#[derive(Debug, Default)]
struct Group {
    state: State,
    /// The keys of the values so far, for DISTINCT.
    seen: Option<Box<Seen>>,
    bytes: usize,
}

#[derive(Debug, Default)]
struct Seen(AHashSet<Vec<u8>>);

#[derive(Debug)]
struct Folding {
    description: Arc<Description>,
    groups: Vec<Group>,
    bytes: usize,
}

impl Folding {
    fn take_in(&mut self, arrays: &[ArrayRef], group_of: impl Fn(usize) -> usize) -> crate::Result<()> {
        let Description { aggregator, arguments, distinct, .. } = self.description.as_ref();
        let mut second = arrays.get(1).map(|array| decode(array, &arguments[1])).transpose()?;
        for (row, value) in
            decode(&arrays[0], &arguments[0])?.into_iter().enumerate().filter(|it| !it.1.is_null())
        {
            let group = &mut self.groups[group_of(row)];
            let mut grown = 0;
            if *distinct {
                let key = value.sort_key();
                grown = 2 * size_of_val(&key) + key.capacity();
                if !group.seen.get_or_insert_default().0.insert(key) {
                    continue;
                }
            }
            if let Some(second) = &mut second {
                group.state.value = std::mem::take(&mut second[row]);
            }
            group.state.count += 1;
            (aggregator.step)(&mut group.state, value)?;
            grown += group
                .state
                .items
                .last()
                .or((group.state.count == 1).then_some(&group.state.value))
                .map_or(Ok(0), |kept| kept.weigh())?;
            group.bytes += grown;
            self.bytes += grown;
        }
        Ok(())
    }

    fn finish(&mut self, which: EmitTo) -> Result<ArrayRef> {
        let Description { aggregator, returns, span, .. } = self.description.as_ref();
        let groups = which.take_needed(&mut self.groups);
        self.bytes -= groups.iter().map(|group| group.bytes).sum::<usize>();
        let results: crate::Result<Vec<_>> =
            groups.into_iter().map(|group| (aggregator.finish)(group.state, returns)).collect();
        Ok(results
            .and_then(|results| encode(&results.iter().collect_vec(), returns))
            .map_err(|error| error.at(*span))?)
    }
}

/// Plans have one partition, so DataFusion asks for partial state only when it wants to spill.
fn cannot_spill<T>() -> Result<T> {
    Err(DataFusionError::ResourcesExhausted(Guard::OVER.into()))
}

impl GroupsAccumulator for Folding {
    fn update_batch(
        &mut self,
        arrays: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.groups.resize_with(total, Group::default);
        Ok(self.take_in(arrays, |row| groups[row]).map_err(|error| error.at(self.description.span))?)
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        self.finish(which)
    }

    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        cannot_spill()
    }

    fn merge_batch(&mut self, _: &[ArrayRef], _: &[usize], _: Option<&BooleanArray>, _: usize) -> Result<()> {
        cannot_spill()
    }

    fn size(&self) -> usize {
        self.bytes + self.groups.capacity() * size_of::<Group>()
    }
}

impl Accumulator for Folding {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        self.groups.resize_with(1, Group::default);
        Ok(self.take_in(arrays, |_| 0).map_err(|error| error.at(self.description.span))?)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.groups.resize_with(1, Group::default);
        ScalarValue::try_from_array(&self.finish(EmitTo::All)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        cannot_spill()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        cannot_spill()
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
