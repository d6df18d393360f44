/// Implements `Deserialize` for an enum of words, by its `FromStr` and `strum::VariantNames`.
///
/// It is exported for the gateway's own settings, and is no part of the protocol.
#[doc(hidden)]
#[macro_export]
macro_rules! deserialize_in_any_case {
    ($name:ty) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = <String as serde::Deserialize>::deserialize(deserializer)?;
                let known = <Self as strum::VariantNames>::VARIANTS;
                word.parse().map_err(|_| serde::de::Error::unknown_variant(&word, known))
            }
        }
    };
}
