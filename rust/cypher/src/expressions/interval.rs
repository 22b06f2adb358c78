//! Bounds on an expression of similarities, from the bounds that their codes give.
//!
//! The expression is written out twice: once with the bound of each similarity that lowers it, and once
//! with the bound that raises it. `a - b` lies between `low(a) - high(b)` and `high(a) - low(b)`.
//! If `a` and `b` are cosines of the same vector, their difference is bounded as one cosine, more tightly.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float32Array, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{binary, interleave};
use arrow::datatypes::{DataType, Field, Float64Type, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, Volatility, lit};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use mmkg_fusion::{Formula, as_call};
use mmkg_kernels::{Bounds, Measure};

use super::coded_elements::FEWEST_CODED_ROWS;
use super::{Captured, Closure, Compare, Scorer, Shape, Slope, StoredSimilarity, column, rows_of};
use crate::value::Comparison;

/// A slope of [`Slope::Either`] doubles an expression, so a longer one is computed exactly.
const MOST_TERMS: usize = 200;

/// The lower and the upper bound of each row, and the rows for which they mean nothing.
pub struct Ends {
    pub low: ArrayRef,
    pub high: ArrayRef,
    pub unknown: BooleanBuffer,
}

#[derive(Debug)]
pub struct Interval {
    /// Those that share a stored vector stand together.
    scorers: Vec<Vec<Scorer>>,
    /// The other parts that differ from row to row, which are computed exactly.
    operands: Vec<Arc<dyn PhysicalExpr>>,
    /// The bounds of the similarities, and then the operands.
    leaves: Captured,
    ends: [Arc<dyn PhysicalExpr>; 2],
}

/// The slopes of a call in its first arguments.
fn slopes(expr: &Expr) -> Option<(&'static [Slope], &[Expr])> {
    use Slope::{Falls, Rises};
    if let Some((compare, arguments)) = as_call::<Compare>(expr) {
        return match compare.comparison {
            Comparison::Greater | Comparison::GreaterOrEqual => Some((&[Rises, Falls], arguments)),
            Comparison::Less | Comparison::LessOrEqual => Some((&[Falls, Rises], arguments)),
            Comparison::Equal | Comparison::NotEqual => None,
        };
    }
    match Closure::shape_of(expr)? {
        (Shape::KeepsOrder, arguments) => Some((&[Rises], arguments)),
        (Shape::Likelihood, arguments) => Some((&[Rises, Rises], arguments)),
        (Shape::Monotone(slopes), arguments) => Some((slopes, arguments)),
        _ => None,
    }
}

/// Whether an expression follows from some similarity through monotone functions alone.
pub fn is_bounded(expr: &Expr, input: &DFSchema) -> bool {
    StoredSimilarity::of(expr, input).is_some()
        || slopes(expr)
            .is_some_and(|(slopes, all)| all.iter().take(slopes.len()).any(|it| is_bounded(it, input)))
}

struct Rewriter<'a> {
    input: &'a DFSchema,
    similarities: Vec<Leaf<'a>>,
    operands: Vec<&'a Expr>,
}

/// A part whose bounds come from the codes.
struct Leaf<'a> {
    expr: &'a Expr,
    call: StoredSimilarity<'a>,
    /// A cosine that is added to it, and its sign.
    added: Option<(f32, StoredSimilarity<'a>)>,
}

fn end_names(similarity: usize) -> [String; 2] {
    ["low", "high"].map(|end| format!("{end}_{similarity}"))
}

fn extreme(name: &str, corners: Vec<Expr>, pick: fn(f64, f64) -> f64) -> Option<Expr> {
    corners.into_iter().reduce(|a, b| {
        Closure::call(name, vec![a, b], DataType::Float64, Volatility::Stable, move |both, rows| {
            let (a, b) = (both[0].to_array(rows)?, both[1].to_array(rows)?);
            let (a, b) = (a.as_primitive::<Float64Type>(), b.as_primitive::<Float64Type>());
            Ok(ColumnarValue::Array(Arc::new(binary::<_, _, _, Float64Type>(a, b, pick)?)))
        })
    })
}

impl<'a> Rewriter<'a> {
    /// The lower and the upper bound of a bounded expression.
    fn ends(&mut self, expr: &'a Expr) -> Option<[Expr; 2]> {
        if let Some(call) = StoredSimilarity::of(expr, self.input) {
            return Some(self.leaf(Leaf { expr, call, added: None }));
        }
        let (Expr::ScalarFunction(call), (slopes, arguments)) = (expr, slopes(expr)?) else { return None };
        if let Some(sum) = self.sum_of_cosines(expr, call.name(), arguments) {
            // The operator still gives its result's type.
            return Some(self.leaf(sum).map(|end| call.func.call(vec![end, lit(0f32)])));
        }
        // For each end, the values that each argument must be tried with.
        let mut choices = [vec![], vec![]];
        for (at, argument) in arguments.iter().enumerate() {
            let tried = match slopes.get(at).filter(|_| is_bounded(argument, self.input)) {
                None => [(); 2].map(|()| vec![self.operand(argument)]),
                Some(slope) => match (slope, self.ends(argument)?) {
                    (Slope::Rises, [low, high]) | (Slope::Falls, [high, low]) => [vec![low], vec![high]],
                    (Slope::Either, both) => [both.to_vec(), both.to_vec()],
                },
            };
            choices.iter_mut().zip(tried).for_each(|(choices, tried)| choices.push(tried));
        }
        let [low, high] =
            choices.map(|it| it.into_iter().multi_cartesian_product().map(|it| call.func.call(it)).collect());
        let ends = [extreme("least", low, f64::min)?, extreme("greatest", high, f64::max)?];
        let mut terms = 0;
        let count = |_: &Expr| {
            terms += 1;
            Ok(TreeNodeRecursion::Continue)
        };
        (ends[0].apply(count).is_ok() && terms <= MOST_TERMS).then_some(ends)
    }

    fn leaf(&mut self, leaf: Leaf<'a>) -> [Expr; 2] {
        let known = self.similarities.iter().position(|it| it.expr == leaf.expr);
        self.similarities.extend(known.is_none().then_some(leaf));
        end_names(known.unwrap_or(self.similarities.len() - 1)).map(column)
    }

    fn sum_of_cosines(&self, expr: &'a Expr, operator: &str, arguments: &'a [Expr]) -> Option<Leaf<'a>> {
        let (sign, [first, second]) =
            ([("+", 1.0), ("-", -1.0)].iter().find(|it| it.0 == operator)?.1, arguments)
        else {
            return None;
        };
        let (call, second) =
            (StoredSimilarity::of(first, self.input)?, StoredSimilarity::of(second, self.input)?);
        call.adds_up_with(&second).then_some(Leaf { expr, call, added: Some((sign, second)) })
    }

    fn operand(&mut self, expr: &'a Expr) -> Expr {
        if !expr.any_column_refs() {
            return expr.clone();
        }
        let known = self.operands.iter().position(|it| *it == expr);
        self.operands.extend(known.is_none().then_some(expr));
        column(format!("operand_{}", known.unwrap_or(self.operands.len() - 1)))
    }
}

/// Which bounds pass a test, unless none does, as is usual and quick to tell.
fn flagged(bounds: &[Bounds], test: impl Fn(&Bounds) -> bool) -> Option<BooleanBuffer> {
    let is_any = bounds.iter().fold(false, |is_any, it| is_any | test(it));
    is_any.then(|| BooleanBuffer::collect_bool(bounds.len(), |at| test(&bounds[at])))
}

/// The least and the greatest result of each measure.
fn results(formula: Formula, bounds: &[Bounds]) -> [ArrayRef; 2] {
    let (zero, one) = ((formula.finish)(0.0) as f32, (formula.finish)(1.0) as f32);
    let nulls = flagged(bounds, |it| it.low.is_nan()).map(|is_null| NullBuffer::new(!&is_null));
    [one < zero, one >= zero].map(|is_high| {
        let ends = bounds.iter().map(|it| if is_high { it.high } else { it.low });
        let values = match formula.measure {
            Measure::Cosine => ends.map(|cosine| zero + (one - zero) * cosine).collect(),
            _ => ends.map(|measure| (formula.finish)(measure.into()) as f32).collect(),
        };
        Arc::new(Float32Array::new(values, nulls.clone())) as ArrayRef
    })
}

impl Interval {
    /// `None` unless the expression has bounds. `captured` holds its columns.
    pub fn new(expr: &Expr, input: &DFSchema, captured: &Captured) -> Result<Option<Self>> {
        let mut rewriter = Rewriter { input, similarities: vec![], operands: vec![] };
        let is_possible = is_bounded(expr, input) && !expr.is_volatile();
        let Some([low, high]) = is_possible.then(|| rewriter.ends(expr)).flatten() else { return Ok(None) };
        let calls = rewriter.similarities.iter().map(|it| &it.call).collect_vec();
        let side = |at: usize| {
            calls.iter().position(|it| (it.property, it.element) == (calls[at].property, calls[at].element))
        };
        let (mut scorers, mut fields) = (vec![], vec![]);
        for group in
            (0..calls.len()).sorted_by_key(|&at| side(at)).collect_vec().chunk_by(|&a, &b| side(a) == side(b))
        {
            let scorer = |&at: &usize| match &rewriter.similarities[at].added {
                Some((sign, second)) => Scorer::new(calls[at], captured)?.plus(*sign, second, captured),
                None => Scorer::new(calls[at], captured),
            };
            scorers.push(group.iter().map(scorer).try_collect()?);
            let names = group.iter().copied().flat_map(end_names);
            fields.extend(names.map(|name| Field::new(name, DataType::Float32, true)));
        }
        for (at, operand) in rewriter.operands.iter().enumerate() {
            fields.push(Field::new(format!("operand_{at}"), operand.get_type(input)?, true));
        }
        let leaves = Captured(Arc::new(Schema::new(fields)));
        let operands =
            rewriter.operands.iter().map(|operand| captured.compile(&scored_in_place(operand, input)?));
        let (operands, ends) = (operands.try_collect()?, [leaves.compile(&low)?, leaves.compile(&high)?]);
        Ok(Some(Self { scorers, operands, leaves, ends }))
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Ends> {
        let (rows, mut leaves) = (batch.num_rows(), vec![]);
        let mut unknown = BooleanBuffer::new_unset(rows);
        for scorers in &self.scorers {
            for (scorer, bounds) in scorers.iter().zip(Scorer::bounds(scorers, batch)?) {
                if let Some(open) = flagged(&bounds, |it| it.high == f32::INFINITY) {
                    unknown = &unknown | &open;
                }
                leaves.extend(results(scorer.formula, &bounds).map(ColumnarValue::Array));
            }
        }
        for operand in &self.operands {
            leaves.push(operand.evaluate(batch)?);
        }
        let leaves = self.leaves.batch(&leaves, rows)?;
        let [low, high] = self.ends.each_ref().map(|end| end.evaluate(&leaves)?.into_array(rows));
        Ok(Ends { low: low?, high: high?, unknown })
    }
}

/// The same expression, with each stored vector scored where it lies.
pub fn scored_in_place(expr: &Expr, input: &DFSchema) -> Result<Expr> {
    let rewrite = |part: Expr| {
        let call =
            matches!(part, Expr::ScalarFunction(_)).then(|| StoredSimilarity::of(&part, input)).flatten();
        Ok(call.map(|call| call.in_place(input)).transpose()?.map_or(Transformed::no(part), Transformed::yes))
    };
    Ok(expr.clone().transform_up(rewrite)?.data)
}

/// The same comparison, which scores only the rows whose bounds leave it open.
pub fn decided_by_bounds(comparison: &Expr, input: &DFSchema) -> Result<Option<Expr>> {
    if !matches!(comparison, Expr::ScalarFunction(_))
        || as_call::<Compare>(comparison).is_none()
        || !is_bounded(comparison, input)
    {
        return Ok(None);
    }
    let captured = Captured::new([comparison], input)?;
    let Some(interval) = Interval::new(comparison, input, &captured)? else { return Ok(None) };
    let (exact, arguments) = (captured.compile(&scored_in_place(comparison, input)?)?, captured.arguments());
    let decide = move |arguments: &[ColumnarValue], rows: usize| {
        let batch = captured.batch(arguments, rows)?;
        if rows < FEWEST_CODED_ROWS {
            return exact.evaluate(&batch);
        }
        let Ends { low, high, unknown } = interval.evaluate(&batch)?;
        let open = &unknown | &(low.as_boolean().values() ^ high.as_boolean().values());
        if open.count_set_bits() == 0 {
            return Ok(low.into());
        }
        let settled =
            exact.evaluate(&rows_of(&batch, open.set_indices())?)?.into_array(open.count_set_bits())?;
        let mut places = (0..rows).map(|row| (0, row)).collect_vec();
        open.set_indices().enumerate().for_each(|(at, row)| places[row] = (1, at));
        Ok(interleave(&[&low, &settled], &places)?.into())
    };
    Ok(Some(Closure::call("by_bounds", arguments, DataType::Boolean, Volatility::Stable, decide)))
}
