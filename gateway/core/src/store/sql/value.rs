//! The values that are bound to a statement, and those that are read from its rows.

use crate::base::error::{Error, Result};

/// PostgreSQL wants to know the type even of a NULL.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    /// Also whatever is read that is neither an integer nor valid text.
    Blob(Vec<u8>),
}

/// Its columns are taken from left to right.
pub struct Row(std::vec::IntoIter<Value>);

pub trait FromValue: Sized {
    /// `None` if the value is of another type.
    fn from_value(value: Value) -> Option<Self>;
}

pub trait FromRow: Sized {
    fn from_row(row: Row) -> Result<Self>;
}

impl Value {
    pub const NULL: Self = Self::Text(None);

    pub fn size(&self) -> usize {
        match self {
            Self::Text(Some(text)) => text.len(),
            Self::Blob(bytes) => bytes.len(),
            Self::Text(None) | Self::Integer(_) => 8,
        }
    }
}

impl Row {
    pub fn new(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }

    pub fn size(&self) -> usize {
        self.0.as_slice().iter().map(Value::size).sum()
    }

    pub fn take<T: FromValue>(&mut self) -> Result<T> {
        let value = self.0.next().and_then(T::from_value);
        value.ok_or_else(|| Error::internal("a column of a stored row has the wrong type"))
    }
}

macro_rules! into_value {
    ($($Type:ty => |$it:ident| $value:expr,)*) => {$(
        impl From<$Type> for Value {
            fn from($it: $Type) -> Self {
                $value
            }
        }
    )*};
}

into_value! {
    i64 => |it| Self::Integer(Some(it)),
    &i64 => |it| Self::Integer(Some(*it)),
    Option<i64> => |it| Self::Integer(it),
    i32 => |it| Self::Integer(Some(it.into())),
    Option<i32> => |it| Self::Integer(it.map(Into::into)),
    String => |it| Self::Text(Some(it)),
    &String => |it| Self::Text(Some(it.clone())),
    &str => |it| Self::Text(Some(it.into())),
    Option<String> => |it| Self::Text(it),
    &Option<String> => |it| Self::Text(it.clone()),
    Option<&str> => |it| Self::Text(it.map(Into::into)),
    Vec<u8> => |it| Self::Blob(it),
    &[u8] => |it| Self::Blob(it.into()),
}

impl FromValue for Value {
    fn from_value(value: Value) -> Option<Self> {
        Some(value)
    }
}

impl FromValue for i64 {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Integer(number) = value { number } else { None }
    }
}

impl FromValue for i32 {
    fn from_value(value: Value) -> Option<Self> {
        i64::from_value(value)?.try_into().ok()
    }
}

impl FromValue for String {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Text(text) = value { text } else { None }
    }
}

impl FromValue for Vec<u8> {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Blob(bytes) = value { Some(bytes) } else { None }
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Integer(None) | Value::Text(None) => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

/// Implements [`FromRow`] for a tuple of this length, and for each shorter one.
macro_rules! tuples {
    () => {};
    ($First:ident $($Rest:ident)*) => {
        impl<$First: FromValue, $($Rest: FromValue),*> FromRow for ($First, $($Rest),*) {
            fn from_row(mut row: Row) -> Result<Self> {
                Ok((row.take()?, $(row.take::<$Rest>()?),*))
            }
        }
        tuples!($($Rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
