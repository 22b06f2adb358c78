//! `text_match(n, words)`: the full-text score of a node's text, or of a stored property.

use arrow::datatypes::DataType;
use mmkg_fusion::as_call;

use super::{Function, check_count};
use crate::bind::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::expressions::{Property, TextMatch};
use crate::syntax::{Call, Span};
use crate::value::{Kinds, Type};

const NAME: &str = "text_match";

pub(super) const FUNCTIONS: &[Function] = &[Function::custom(NAME, bind)];

fn bind(binder: &mut Binder, call: &Call) -> Result<Typed> {
    check_count(call, 2, 2)?;
    let (subject, span) = (binder.expression(&call.arguments[0])?, call.arguments[0].span);
    let (property, element) = match (&subject.ty, as_stored_text(&subject)) {
        (_, Some(stored)) => stored,
        (Type::Text, _) => refuse!(
            at span,
            "{NAME} searches stored text, so give it the node or its property, as in \
             {NAME}(n, 'budget'); for any other text, use CONTAINS"
        ),
        _ => {
            let element = as_subject(binder, subject, NAME, span)?;
            (text_of(binder, &element, NAME, span)?, element)
        }
    };
    let (words, span) = (binder.expression(&call.arguments[1])?, call.arguments[1].span);
    let words = binder.coerce(words.expect(Kinds::TEXT, NAME, span)?, &Type::Text, span)?;
    let call = |arguments, _| TextMatch::call(property, arguments);
    Ok(Typed::derived(vec![element, words], Type::Float, DataType::Float64, call)?.stored())
}

/// The property that a text is, and the element that has it.
pub(super) fn as_stored_text(value: &Typed) -> Option<(Property, Typed)> {
    let (property, [element]) = as_call::<Property>(&value.expr).filter(|_| value.ty == Type::Text)? else {
        return None;
    };
    Some((property.clone(), Typed { expr: element.clone(), ..value.clone() }))
}

/// A node, or what is known to be an edge.
pub(super) fn as_subject(binder: &Binder, value: Typed, user: &str, span: Span) -> Result<Typed> {
    let kinds = if matches!(value.ty, Type::Edge(_)) { Kinds::EDGE } else { Kinds::NODE };
    binder.as_element(value, kinds, user, span)
}

/// The `text` of an element or, in a table that has none, its `name`.
pub(super) fn text_of(binder: &Binder, element: &Typed, user: &str, span: Span) -> Result<Property> {
    let tables = element.tables().into_iter().map(|table| &binder.context.catalog.tables[table]);
    let columns: Vec<_> = tables.filter_map(|it| Some((it.clone(), it.data.text_column()?))).collect();
    if columns.is_empty() && !element.tables().is_empty() {
        refuse!(at span, "{user} needs a node with a `text` or a `name`, and this one has neither");
    }
    Ok(Property::new("text", columns, DataType::Utf8))
}
