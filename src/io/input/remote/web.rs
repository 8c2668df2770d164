//! A file on a web server, of which nothing is asked but GET.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, TimeDelta};
use futures::{StreamExt, TryStreamExt};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody, HttpResponse};
use object_store::{GetRange, HeaderValue};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::failure::Failure;
use super::transport::{self, Body, Connector, Strict, header, wait};
use super::{Answer, Origin};
use crate::control::Control;
use crate::io::secret::hidden;
use crate::io::{ReadError, Request};

pub struct Web {
    client: HttpClient,
    request: HttpRequest,
}

impl Web {
    pub fn new(request: &Request) -> Result<Self, ReadError> {
        let invalid = |cause: &dyn std::fmt::Display| request.error(format!("this is no URL: {cause}"));
        let url = Url::parse(&request.location).map_err(|error| invalid(&error))?;
        let client = Connector.connect(&transport::options(url.scheme() == "http"));
        Self::with(&url, client.map_err(|error| request.error(Failure::of(error)))?).map_err(|error| invalid(&error))
    }

    fn with(url: &Url, client: HttpClient) -> Result<Self, Failure> {
        let mut get = HttpRequest::new(HttpRequestBody::empty());
        let bare = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
        *get.uri_mut() = bare.parse().map_err(Failure::of)?;
        if !url.username().is_empty() || url.password().is_some() {
            let user = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let user = BASE64_STANDARD.encode(percent_decode_str(&user).collect::<Vec<_>>());
            get.headers_mut().insert("authorization", value(format!("Basic {user}")));
        }
        Ok(Self { client, request: get })
    }
}

/// What `read` makes of a whole file. A redirect is followed only to where `may_follow` says.
pub fn fetch(
    url: &Url,
    may_follow: impl Fn(&Url) -> bool + Send + Sync + 'static,
    read: impl Fn(Body) -> std::io::Result<Vec<u8>> + Sync,
    control: &Control,
) -> Result<Vec<u8>, String> {
    const MOST_REDIRECTS: usize = 10;
    let policy = reqwest::redirect::Policy::custom(move |next| {
        let why = match next.url() {
            _ if next.previous().len() > MOST_REDIRECTS => "the server redirects without end".into(),
            to if may_follow(to) => return next.follow(),
            to => format!("the server redirects to {}, which is not allowed", hidden(&to[..Position::AfterPath])),
        };
        next.error(Failure::Other(why))
    });
    let download = || {
        let client = reqwest::Client::builder().redirect(policy).user_agent("iql").build().map_err(Failure::of)?;
        let web = Web::with(url, HttpClient::new(Strict(HttpClient::new(client))))?;
        transport::attempt(|| read(web.get(None, control)?.body).map_err(Body::failure))
    };
    // A pool's thread would take on other work as it waits, which may want this same file.
    let fetched = std::thread::scope(|scope| scope.spawn(download).join().expect("a download does not panic"));
    fetched.map_err(|failure| failure.to_string())
}

impl Origin for Web {
    fn get(&self, range: Option<GetRange>, control: &Control) -> Result<Answer, Failure> {
        let mut request = self.request.clone();
        if let Some(range) = range {
            request.headers_mut().insert("range", value(range.to_string()));
        }
        let response = wait(control, self.client.execute(request))?.map_err(Failure::of)?;
        let unsaid = || Failure::Other("the server sent a part of it without saying which".into());
        Ok(Answer {
            part: (response.status() == 206).then(|| part(&response).ok_or_else(unsaid)).transpose()?,
            version: version(&response),
            encoding: header(&response, "content-encoding"),
            body: Body::new(response.into_body().bytes_stream().map_err(Failure::of).boxed(), control),
        })
    }

    fn access(&self) -> &'static str {
        "a signed link may have expired; a user and password go in the URL, before an `@` and the host"
    }
}

fn value(text: String) -> HeaderValue {
    text.try_into().expect("it is printable ASCII")
}

/// Reads `bytes 0-99/1000`.
fn part(response: &HttpResponse) -> Option<(std::ops::Range<u64>, u64)> {
    let range = header(response, "content-range")?;
    let (range, size) = range.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?, size.parse().ok()?))
}

fn version(response: &HttpResponse) -> Option<String> {
    let time = |name| DateTime::parse_from_rfc2822(&header(response, name)?).ok();
    // A file that was written this second may be written again within it.
    let is_settled = || Some(time("date")? - time("last-modified")? > TimeDelta::seconds(1));
    header(response, "etag").or_else(|| header(response, "last-modified").filter(|_| is_settled() == Some(true)))
}
