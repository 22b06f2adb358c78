//! Label expressions, as tests and as the types that an edge pattern follows.

use itertools::Itertools;

use super::{Binder, Typed};
use crate::catalog::Relationship;
use crate::error::{Result, refuse};
use crate::syntax::{Labels, Logic, Name, Span};
use crate::value::{Kinds, Type};

/// Whether every edge of one type is also of another.
fn is_within(inner: &Relationship, outer: &Relationship) -> bool {
    inner.table == outer.table
        && match (&inner.only, &outer.only) {
            (Some((column, values)), Some((other, more))) => {
                column == other && values.iter().all(|it| more.contains(it))
            }
            _ => inner.name == outer.name,
        }
}

impl Binder<'_> {
    pub(super) fn has_labels(&self, of: Typed, labels: &Labels, span: Span) -> Result<Typed> {
        let (catalog, is_edge) = (self.context.catalog, matches!(of.ty, Type::Edge(_)));
        let element =
            self.as_element(of, if is_edge { Kinds::EDGE } else { Kinds::NODE }, "a label test", span)?;
        let (logic, operands) = match (labels, labels.groups().as_slice()) {
            (_, groups) if labels.is_plain() && !is_edge => return element.in_set(catalog.labelled(groups)?),
            (_, [types]) if labels.is_plain() => return element.in_set(catalog.edges(types)?),
            (Labels::Not(operand), _) => return self.has_labels(element, operand, span)?.negated(),
            (Labels::Any(operands), _) => (Logic::Or, operands.as_slice()),
            (Labels::All(operands), _) => (Logic::And, operands.as_slice()),
            (Labels::Name(_), _) => (Logic::And, &[][..]),
        };
        let tests: Vec<_> =
            operands.iter().map(|it| self.has_labels(element.clone(), it, span)).try_collect()?;
        self.combine(logic, &tests, &self.quote(span))
    }

    /// The types that an edge pattern follows, or none if it follows any.
    pub(super) fn edge_types(&self, labels: &Labels, span: Span) -> Result<Vec<Name>> {
        let (catalog, mut groups) = (self.context.catalog, labels.groups());
        if labels.is_plain() && groups.len() <= 1 {
            return Ok(groups.pop().unwrap_or_default());
        }
        let (all, mut types) = (&catalog.schema.relationships, vec![]);
        for candidate in catalog.find("edge type", &catalog.types, &[])?.into_iter().map(|at| &all[at]) {
            // A type that stands for several is decided for each of them.
            let is_alias =
                all.iter().any(|other| is_within(other, candidate) && !is_within(candidate, other));
            if self.type_passes(candidate, labels)? && !is_alias {
                types.push(Name { text: candidate.name.clone(), span });
            }
        }
        if types.is_empty() {
            refuse!(at span, "no edge can pass this test, since an edge has one type; write :A|B for either");
        }
        Ok(types)
    }

    fn type_passes(&self, candidate: &Relationship, labels: &Labels) -> Result<bool> {
        let catalog = self.context.catalog;
        let each = |operands: &[Labels]| {
            operands.iter().map(|it| self.type_passes(candidate, it)).collect::<Result<Vec<_>>>()
        };
        Ok(match labels {
            Labels::Name(name) => {
                let at = catalog.find("edge type", &catalog.types, std::slice::from_ref(name))?[0];
                is_within(candidate, &catalog.schema.relationships[at])
            }
            Labels::Not(operand) => !self.type_passes(candidate, operand)?,
            Labels::All(operands) => !each(operands)?.contains(&false),
            Labels::Any(operands) => each(operands)?.contains(&true),
        })
    }
}
