//! Functions of text. Positions count characters, from 0.

use crate::guard::Guard;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use itertools::Itertools;

use super::{Function, check_count};
use crate::bind::{Binder, Typed, kernels};
use crate::error::{Error, Result, refuse};
use crate::syntax::{Call, Kind};
use crate::value::{Kinds, Type, Value};

const TEXT: Kinds = Kinds::TEXT;
const MAX_TEXT_BYTES: usize = 1 << 30;

fn text(_: &[Type]) -> Type {
    Type::Text
}

fn edited(values: &[&Value], edit: impl Fn(&str) -> String) -> Result<Value> {
    Ok(Value::Text(edit(values[0].text()?)))
}

fn count(value: &Value) -> Result<usize> {
    usize::try_from(value.int()?).or_else(|_| refuse!("a position or length in text cannot be negative"))
}

fn characters(value: &Value, skip: usize, take: usize) -> Result<Value> {
    Ok(Value::Text(value.text()?.chars().skip(skip).take(take).collect()))
}

fn length(values: &[&Value]) -> Result<Value> {
    Ok(Value::Int(values[0].text()?.chars().count() as i64))
}

fn replace(values: &[&Value]) -> Result<Value> {
    let (text, old, new) = (values[0].text()?, values[1].text()?, values[2].text()?);
    let added = text.matches(old).count().saturating_mul(new.len());
    if added > MAX_TEXT_BYTES {
        return Err(Error::limit(format!("replace would make text longer than {MAX_TEXT_BYTES} bytes")));
    }
    Guard::admit_current(text.len() + added)?;
    Ok(Value::Text(text.replace(old, new)))
}

/// Without blanks, or the characters of a second argument, at its start or its end.
fn trimmed(values: &[&Value], at_start: bool, at_end: bool) -> Result<Value> {
    let unwanted = values.get(1).map(|it| it.text()).transpose()?;
    let is_unwanted = |it: char| unwanted.map_or(it.is_whitespace(), |unwanted| unwanted.contains(it));
    edited(values, |text| {
        text.trim_start_matches(|it| at_start && is_unwanted(it))
            .trim_end_matches(|it| at_end && is_unwanted(it))
            .into()
    })
}

/// At a separator, or at each of a list of them.
fn split(values: &[&Value]) -> Result<Value> {
    let mut parts = vec![values[0].text()?];
    for separator in values[1].list().unwrap_or(std::slice::from_ref(values[1])) {
        let separator = separator.text()?;
        Guard::check_current()?;
        Guard::admit_current(
            (parts.len() + values[0].text()?.matches(separator).count()) * 2 * size_of::<Value>(),
        )?;
        let pieces = parts.into_iter().flat_map(|part| part.split(separator));
        parts = pieces.filter(|piece| !(separator.is_empty() && piece.is_empty())).collect_vec();
    }
    Ok(Value::List(parts.into_iter().map(|part| Value::Text(part.into())).collect()))
}

/// Its second argument is a bare word.
fn normalize(binder: &mut Binder, call: &Call) -> Result<Typed> {
    check_count(call, 1, 2)?;
    let form = match call.arguments.get(1).map(|it| &it.kind) {
        None => "NFC".into(),
        Some(Kind::Variable(form)) => form.to_uppercase(),
        Some(_) => String::new(),
    };
    let normalized: fn(&str) -> String = match form.as_str() {
        "NFC" => |text| ComposingNormalizer::new_nfc().normalize(text).into(),
        "NFKC" => |text| ComposingNormalizer::new_nfkc().normalize(text).into(),
        "NFD" => |text| DecomposingNormalizer::new_nfd().normalize(text).into(),
        "NFKD" => |text| DecomposingNormalizer::new_nfkd().normalize(text).into(),
        _ => refuse!("the form of normalize is NFC, NFD, NFKC or NFKD, without quotes"),
    };
    let text = binder.expression(&call.arguments[0])?.expect(TEXT, "normalize", call.arguments[0].span)?;
    binder.strict("normalize", vec![text], Type::Text, call.name.span, move |it| edited(it, normalized))
}

const fn lower(name: &'static str) -> Function {
    Function::new(name, &[TEXT], text, |it| edited(it, str::to_lowercase))
        .with_kernel(|texts| kernels::recased(texts, <[u8]>::to_ascii_lowercase))
}

const fn upper(name: &'static str) -> Function {
    Function::new(name, &[TEXT], text, |it| edited(it, str::to_uppercase))
        .with_kernel(|texts| kernels::recased(texts, <[u8]>::to_ascii_uppercase))
}

pub(super) const FUNCTIONS: &[Function] = &[
    lower("toLower"),
    lower("lower"),
    upper("toUpper"),
    upper("upper"),
    Function::new("char_length", &[TEXT], |_| Type::Int, length),
    Function::new("character_length", &[TEXT], |_| Type::Int, length),
    Function::new("trim", &[TEXT], text, |it| trimmed(it, true, true)).with_kernel(kernels::trimmed),
    Function::with_optional("btrim", &[TEXT, TEXT], 1, text, |it| trimmed(it, true, true)),
    Function::with_optional("ltrim", &[TEXT, TEXT], 1, text, |it| trimmed(it, true, false)),
    Function::with_optional("rtrim", &[TEXT, TEXT], 1, text, |it| trimmed(it, false, true)),
    Function::new("left", &[TEXT, Kinds::INT], text, |it| characters(it[0], 0, count(it[1])?)),
    Function::new("right", &[TEXT, Kinds::INT], text, |it| {
        characters(it[0], it[0].text()?.chars().count().saturating_sub(count(it[1])?), usize::MAX)
    }),
    Function::with_optional("substring", &[TEXT, Kinds::INT, Kinds::INT], 1, text, |it| {
        characters(it[0], count(it[1])?, it.get(2).map_or(Ok(usize::MAX), |length| count(length))?)
    }),
    Function::custom("normalize", normalize),
    Function::new("replace", &[TEXT, TEXT, TEXT], text, replace),
    Function::new("split", &[TEXT, TEXT.or(Kinds::LIST)], |_| Type::list(Type::Text), split)
        .with_general_kernel(kernels::split),
];
