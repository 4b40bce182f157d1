"""The FastAPI app: the page, the API and the access checks."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from npp_jax.config import FAST, Config
from npp_jax.editor.access import AccessMiddleware, make_error_response
from npp_jax.editor.jobs import JobRunner
from npp_jax.editor.routes import Editor, router
from npp_jax.editor.workspace import Workspace

_STATIC_DIRECTORY = Path(__file__).with_name("static")


def create_app(workspace: Workspace, token: str, config: Config = FAST) -> FastAPI:
    """Return the app. Each request to its API must carry `token`."""
    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may say otherwise.
    app = FastAPI(
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError), _report_error),
    )
    app.state.editor = Editor(workspace, JobRunner(), config)
    app.add_middleware(AccessMiddleware, token=token)
    app.include_router(router)
    static_files = StaticFiles(directory=_STATIC_DIRECTORY, check_dir=False)
    app.mount("/static", static_files)

    @app.get("/")
    async def get_page(request: Request) -> Response:
        return await static_files.get_response("index.html", request.scope)

    return app


async def _report_error(_request: Request, error: Exception) -> Response:
    return make_error_response(error)
