//! Lets `writegate conform --level jcs` test serde_json_canonicalizer.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::{error::Error, io, str};

fn canonical(body: &[u8]) -> Result<String, Box<dyn Error>> {
    Ok(serde_json_canonicalizer::pipe(str::from_utf8(body)?)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    for line in io::stdin().lines() {
        let question: Value = serde_json::from_str(&line?)?;
        let body = BASE64_STANDARD.decode(question["body"].as_str().ok_or("no body")?)?;
        let answer = match canonical(&body) {
            Ok(text) => json!({ "canonical": text }),
            Err(error) => json!({ "error": error.to_string() }),
        };
        println!("{answer}");
    }
    Ok(())
}
