//! Passing one HTTP request on.

use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    body::Incoming,
    client::conn::http1::SendRequest,
    header::{CONNECTION, CONTENT_TYPE, HOST, PROXY_AUTHORIZATION},
};
use hyper_util::rt::TokioIo;
use selvedge_policy::Host;

use crate::{dial::Io, filter::Stop};

pub(crate) type Body = UnsyncBoxBody<Bytes, hyper::Error>;

pub(crate) fn text(message: String) -> Body {
    Full::from(message).map_err(|never: Infallible| match never {}).boxed_unsync()
}

impl Stop {
    pub fn into_response(self, host: &Host) -> Response<Body> {
        let (status, message) = match self {
            Self::Refused(why) => {
                (StatusCode::FORBIDDEN, format!("The sandbox refused {host}: {why}.\n"))
            }
            Self::Failed(why) => {
                (StatusCode::BAD_GATEWAY, format!("{host} cannot be reached: {why}.\n"))
            }
        };
        let mut response = Response::new(text(message));
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, hyper::header::HeaderValue::from_static("text/plain"));
        response
    }
}

pub(crate) async fn open(io: impl Io + 'static) -> Result<SendRequest<Incoming>, Stop> {
    let (sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(io)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

pub(crate) fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in
        [CONNECTION.as_str(), PROXY_AUTHORIZATION.as_str(), "proxy-connection", "keep-alive"]
    {
        headers.remove(name);
    }
}

/// The request names the host that was judged, whatever the client wrote. One server may serve many.
pub(crate) fn address(
    request: &mut Request<Incoming>,
    host: &Host,
    usual_port: u16,
) -> Result<(), Stop> {
    let named = host.to_string();
    let authority = named.strip_suffix(&format!(":{usual_port}")).unwrap_or(&named);
    drop_hop_headers(request.headers_mut());
    request.headers_mut().insert(HOST, authority.parse()?);
    *request.uri_mut() =
        request.uri().path_and_query().map_or("/", |path| path.as_str()).parse()?;
    Ok(())
}
