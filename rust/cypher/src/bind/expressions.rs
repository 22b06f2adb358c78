//! Binding one expression.

use crate::expressions::Closure;
use datafusion::logical_expr::{ColumnarValue, Volatility};

use super::functions;
use super::typed::{MAX_TERMS, too_large};
use super::{Binder, Typed};
use crate::error::{Error, Result, refuse};
use crate::syntax::{Binary, Expr, Kind, is_hidden};
use crate::value::Kinds;

impl Binder<'_> {
    pub(crate) fn expression(&mut self, expr: &Expr) -> Result<Typed> {
        self.expressions += 1;
        let bound = if self.expressions > MAX_TERMS { Err(too_large()) } else { self.dispatch(expr) };
        bound.map_err(|error| error.at(expr.span))
    }

    pub(super) fn predicate(&mut self, expr: &Expr, user: &str) -> Result<Typed> {
        let value = self.expression(expr)?;
        self.as_predicate(value, user, expr.span)
    }

    fn dispatch(&mut self, expr: &Expr) -> Result<Typed> {
        if let Some((_, value)) =
            self.frame.grouped.iter().find(|it| it.0 == *expr).or_else(|| self.grouped_in_another_case(expr))
        {
            return Ok(value.clone());
        }
        let span = expr.span;
        match &expr.kind {
            Kind::Literal(value) => Typed::literal(value),
            Kind::Parameter(number) => Ok(self.parameter(*number)),
            Kind::Variable(name) => self.variable(name),
            Kind::Property(of, name) => {
                let of = self.expression(of)?;
                self.property(of, name)
            }
            Kind::List(items) => self.list(items, span),
            Kind::Map(entries) => self.map(entries, span),
            Kind::MapOf(of, entries) => self.map_projection(of, false, entries, span),
            Kind::MapWithAll(of, entries) => self.map_projection(of, true, entries, span),
            Kind::Index(of, index) => self.index(of, index, span),
            Kind::Slice(list, from, to) => self.slice(list, from.as_deref(), to.as_deref(), span),
            Kind::Not(operand) => self.predicate(operand, "NOT")?.negated(),
            Kind::Negate(operand) => self.negate(operand),
            Kind::IsNull(operand) => self.expression(operand)?.present()?.negated(),
            Kind::HasLabels(of, labels) => {
                let of = self.expression(of)?;
                self.has_labels(of, labels, span)
            }
            Kind::Logic(operator, operands) => self.logic(*operator, operands, span),
            Kind::Binary(operator, left, right) => {
                let (left, right) = (self.expression(left)?, self.expression(right)?);
                match *operator {
                    Binary::Compare(comparison) => self.compare(comparison, left, right, span),
                    Binary::Arithmetic(operator) => self.arithmetic(operator, left, right, span),
                    Binary::Text(test) => self.text_test(test, left, right, span),
                    Binary::In => self.contains(left, right, span),
                }
            }
            Kind::Case { subject, branches, otherwise } => {
                self.case(subject.as_deref(), branches, otherwise.as_deref(), span)
            }
            Kind::Call(call) => functions::bind(self, call),
            Kind::Comprehension(each) => self.comprehension(each, span),
            Kind::Quantified(quantifier, each) => self.quantified(*quantifier, each, span),
            Kind::Reduce { accumulator, initial, each } => self.reduce(accumulator, initial, each, span),
            Kind::Subquery(kind, query) => self.subquery(*kind, query, span),
            Kind::PatternComprehension(clause, body) => self.pattern_comprehension(clause, body, span),
        }
    }

    /// The grouping key `n.name`, where a stored property is now written `n.Name`.
    fn grouped_in_another_case(&self, expr: &Expr) -> Option<&(Expr, Typed)> {
        let Kind::Property(of, name) = &expr.kind else { return None };
        let catalog = self.context.catalog;
        self.frame.grouped.iter().find(|(key, _)| match &key.kind {
            Kind::Property(own_of, own) if own_of == of && own.text.eq_ignore_ascii_case(&name.text) => {
                let columns = || {
                    catalog.tables.iter().map(|it| (it.data.column(&own.text), it.data.column(&name.text)))
                };
                let is_element = |(name, kinds): &(String, Kinds)| {
                    matches!(&of.kind, Kind::Variable(it) if it == name) && Kinds::ELEMENT.covers(*kinds)
                };
                self.frame.ungrouped.iter().any(is_element) && columns().all(|(a, b)| a == b)
            }
            _ => false,
        })
    }

    /// Read when the plan runs, so that one plan serves every value of this type.
    fn parameter(&mut self, number: usize) -> Typed {
        if self.pinning {
            self.pinned.push(number);
        }
        let (ty, run) = (&self.context.parameters[number], self.context.run.clone());
        let name = format!("${}", self.context.statement.names.parameters[number]);
        let read = move |_: &[ColumnarValue], _| Ok(ColumnarValue::Scalar(run.parameter(number)));
        Typed::new(Closure::call(name, vec![], ty.arrow(), Volatility::Stable, read), ty.clone(), ty.arrow())
    }

    pub(super) fn variable(&self, name: &str) -> Result<Typed> {
        // lance-graph ignores a variable's case, so its queries may too.
        let loosely = || self.frame.scope.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| &it.1);
        if self.lookup(name).is_none() && self.frame.ungrouped.iter().any(|it| it.0 == name) {
            refuse!(
                "`{name}` cannot be used here: after DISTINCT or an aggregate, only what is returned remains; aggregate in a WITH that keeps `{name}`, and use it in the next clause"
            );
        }
        let known = self.frame.scope.iter().map(|it| &it.0).filter(|it| !is_hidden(it));
        self.lookup(name).or_else(loosely).cloned().ok_or_else(|| Error::unknown("variable", name, known))
    }
}
