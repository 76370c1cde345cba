//! A response's body that picks up where a broken connection left it.

use std::io::{self, Read};

use ureq::BodyReader;

use super::client::HttpResponse;
use super::headers;
use super::pace::backoff;
use super::request::{HttpRequest, HttpStatus};

/// Connections in a row that may bring nothing new.
const FRUITLESS_TRIES: u32 = 6;

pub struct ResponseBody<'a> {
    request: &'a HttpRequest,
    reader: BodyReader<'static>,
    validator: Option<String>,
    length: Option<u64>,
    position: u64,
    pub ending: Option<Ending>,
}

/// Why a body could not be picked up.
pub enum Ending {
    /// The server sends no parts, or the file has changed. It may have begun to send the whole.
    StartOver(Option<Box<HttpResponse>>),
    Failed(anyhow::Error),
}

impl<'a> ResponseBody<'a> {
    pub fn new(request: &'a HttpRequest, response: HttpResponse) -> ResponseBody<'a> {
        let (validator, length) = (headers::validator(response.headers()), response.body().content_length());
        ResponseBody {
            request,
            reader: response.into_body().into_reader(),
            validator,
            length,
            position: 0,
            ending: None,
        }
    }

    fn resume(&mut self) -> Result<(), Ending> {
        let mut extra = vec![("Range", format!("bytes={}-", self.position))];
        extra.extend(self.validator.clone().map(|validator| ("If-Range", validator)));
        let response = self.request.send(&extra).map_err(|error| match error.downcast_ref() {
            Some(HttpStatus(416)) => Ending::StartOver(None),
            _ => Ending::Failed(error.context("the download broke off")),
        })?;
        if response.status() != 206 {
            return Err(Ending::StartOver(Some(Box::new(response))));
        }
        match headers::content_range(response.headers()) {
            Some((start, length)) if start == self.position && length.zip(self.length).is_none_or(|(a, b)| a == b) => {
                (self.reader, self.length) = (response.into_body().into_reader(), self.length.or(length));
                Ok(())
            }
            _ => Err(Ending::StartOver(None)),
        }
    }
}

impl Read for ResponseBody<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut failures: u32 = 0;
        while self.ending.is_none() {
            let error = match self.reader.read(buffer) {
                Ok(0) if !buffer.is_empty() && Some(self.position) < self.length => io::ErrorKind::UnexpectedEof.into(),
                Ok(count) => {
                    self.position += count as u64;
                    return Ok(count);
                }
                Err(error) => error,
            };
            failures += 1;
            self.ending = if failures > FRUITLESS_TRIES {
                Some(Ending::Failed(anyhow::anyhow!("the download broke off: {error}")))
            } else {
                std::thread::sleep(backoff(failures - 1));
                self.resume().err()
            };
            if self.ending.is_some() {
                return Err(error);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
