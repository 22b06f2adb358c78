//! List and map literals, indexing and slices.

use itertools::Itertools;

use super::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::expressions::Shape;
use crate::syntax::{Expr, Kind, Name, Span};
use crate::value::{Kinds, Type, Value};

/// The value of a list of literals, such as a vector written out.
fn literal_value(expr: &Expr) -> Option<Value> {
    match &expr.kind {
        Kind::Literal(value) => Some(value.clone()),
        Kind::List(items) => items.iter().map(literal_value).collect::<Option<_>>().map(Value::List),
        _ => None,
    }
}

/// A place in a list. A negative one counts from the end.
fn place(index: i64, length: usize) -> i64 {
    if index < 0 { index + length as i64 } else { index }
}

/// Later entries replace earlier ones with the same key.
fn overlay<T: Clone>(under: &[(String, T)], over: &[(String, T)]) -> Vec<(String, T)> {
    under.iter().filter(|entry| over.iter().all(|it| it.0 != entry.0)).chain(over).cloned().collect()
}

impl Binder<'_> {
    pub(super) fn list(&mut self, items: &[Expr], span: Span) -> Result<Typed> {
        if let Some(values) = items.iter().map(literal_value).collect() {
            return Typed::literal(&Value::List(values));
        }
        let items: Vec<_> = items.iter().map(|item| self.expression(item)).try_collect()?;
        let ty = Type::list(Type::unify_all(items.iter().map(|item| &item.ty)));
        self.of_values("list", items, ty, span, |items| {
            Ok(Value::List(items.iter().copied().cloned().collect()))
        })
        .map(|list| list.shaped(Shape::NeverNull))
    }

    pub(super) fn map(&mut self, entries: &[(Name, Expr)], span: Span) -> Result<Typed> {
        if let Some((key, _)) = entries.iter().duplicates_by(|entry| &entry.0.text).next() {
            refuse!(at key.span, "the key `{}` is given twice", key.text);
        }
        let entries = entries
            .iter()
            .map(|(key, value)| Ok((key.text.clone(), self.expression(value)?)))
            .collect::<Result<_>>()?;
        self.map_of(entries, span)
    }

    pub(crate) fn map_of(&self, entries: Vec<(String, Typed)>, span: Span) -> Result<Typed> {
        let ty = Type::Map(entries.iter().map(|(key, value)| (key.clone(), value.ty.clone())).collect());
        let (keys, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        self.of_values("map", values, ty, span, move |values| {
            Ok(Value::Map(keys.iter().cloned().zip(values.iter().copied().cloned()).collect()))
        })
        .map(|map| map.shaped(Shape::NeverNull))
    }

    pub(super) fn map_projection(
        &mut self,
        of: &Expr,
        with_all: bool,
        entries: &[(Name, Expr)],
        span: Span,
    ) -> Result<Typed> {
        let (of, written) = (self.expression(of)?, self.map(entries, span)?);
        let base = if with_all { self.properties(of.clone(), span)? } else { self.map_of(vec![], span)? };
        let ty = match (&base.ty, &written.ty) {
            (Type::Map(under), Type::Map(over)) => Type::Map(overlay(under, over)),
            _ => Type::Any,
        };
        self.strict("map", vec![base, written, of], ty, span, |values| match values {
            [Value::Map(under), Value::Map(over), _] => Ok(Value::Map(overlay(under, over))),
            _ => Err(values[0].unexpected(Kinds::MAP)),
        })
    }

    pub(super) fn index(&mut self, of: &Expr, index: &Expr, span: Span) -> Result<Typed> {
        let indexed = self.expression(of)?;
        if let (Kind::Literal(Value::Text(text)), false) = (&index.kind, matches!(indexed.ty, Type::List(_)))
        {
            return self.property(indexed, &Name { text: text.clone(), span: index.span });
        }
        let is_element = Kinds::ELEMENT.covers(indexed.ty.kinds());
        let indexed = if is_element {
            self.properties(indexed, span)?
        } else {
            indexed.expect(Kinds::LIST.or(Kinds::MAP), "`[ ]`", of.span)?
        };
        let (keys, ty) = match &indexed.ty {
            Type::List(item) => (Kinds::INT, item.as_ref().clone()),
            Type::Map(fields) => (Kinds::TEXT, Type::unify_all(fields.iter().map(|it| &it.1))),
            other => (Kinds::INT.or(Kinds::TEXT), other.item()),
        };
        let key = self.expression(index)?.expect(keys, "this index", index.span)?;
        self.strict("index", vec![indexed, key], ty, span, move |values| match values[0] {
            Value::Map(entries) if is_element => {
                let key = values[1].text()?;
                let found = entries
                    .iter()
                    .find(|it| it.0 == key)
                    .or(entries.iter().find(|it| it.0.eq_ignore_ascii_case(key)));
                found.map(|it| it.1.clone()).ok_or_else(|| {
                    crate::Error::unknown("property to look up by name", key, entries.iter().map(|it| &it.0))
                })
            }
            Value::Map(_) => Ok(values[0].entry(values[1].text()?).clone()),
            list => {
                let (items, index) = (list.list()?, values[1].int()?);
                Ok(usize::try_from(place(index, items.len()))
                    .ok()
                    .and_then(|at| items.get(at))
                    .cloned()
                    .unwrap_or_default())
            }
        })
        .map(|item| item.shaped(Shape::Item))
    }

    pub(super) fn slice(
        &mut self,
        list: &Expr,
        from: Option<&Expr>,
        to: Option<&Expr>,
        span: Span,
    ) -> Result<Typed> {
        let mut arguments = vec![self.expression(list)?.expect(Kinds::LIST, "a slice", list.span)?];
        for (bound, default) in [(from, 0), (to, i64::MAX)] {
            arguments.push(match bound {
                Some(bound) => self.expression(bound)?.expect(Kinds::INT, "a slice", bound.span)?,
                None => Typed::literal(&Value::Int(default))?,
            });
        }
        let ty = Type::list(arguments[0].ty.item());
        self.strict("slice", arguments, ty, span, |values| {
            let items = values[0].list()?;
            let bound = |value: &Value| {
                value.int().map(|index| place(index, items.len()).clamp(0, items.len() as i64) as usize)
            };
            Ok(Value::List(items.get(bound(values[1])?..bound(values[2])?).unwrap_or_default().to_vec()))
        })
        .map(|slice| slice.shaped(Shape::Slice))
    }
}
