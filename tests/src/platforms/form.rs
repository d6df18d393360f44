use axum::extract::Multipart;
use serde_json::{Value, json};

/// A multipart form as an object. A file is `{name, text}`.
pub(super) async fn fields(mut form: Multipart) -> Result<Value, String> {
    let mut fields = json!({});
    while let Some(field) = form.next_field().await.map_err(|error| error.to_string())? {
        let (key, file) = (field.name().unwrap_or_default().to_owned(), field.file_name().map(String::from));
        let text = field.text().await.map_err(|error| error.to_string())?;
        fields[key] = file.map_or_else(|| json!(text), |name| json!({"name": name, "text": text}));
    }
    Ok(fields)
}
