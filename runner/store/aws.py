"""The profiles in ~/.aws, which obstore does not read. The environment overrides them."""

import os
from datetime import timedelta
from typing import Any

from samplers.errors import InputError

REFRESH = timedelta(minutes=10)  # boto3 hands out no credentials that expire sooner


def endpoint_in_environment() -> str:
    return os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")


def profile_settings() -> dict[str, Any]:
    """For obstore: the credentials, region and endpoint of the profile in force, if one is."""
    if "AWS_ACCESS_KEY_ID" in os.environ and "AWS_PROFILE" not in os.environ:
        return {}
    import boto3
    import botocore.session
    from botocore.exceptions import BotoCoreError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        core = botocore.session.Session()
        if not (core.profile or "default" in core.available_profiles):
            return {}
        provider = Boto3CredentialProvider(boto3.Session(botocore_session=core), ttl=REFRESH)
        settings = {
            "credential_provider": provider,
            "region": os.environ.get("AWS_REGION"),
            "endpoint": endpoint_in_environment() or core.get_scoped_config().get("endpoint_url"),
        }
    except BotoCoreError as error:
        raise InputError(f"The AWS profile cannot be used. {error}") from None
    except ValueError:
        raise InputError(f"The AWS profile {core.profile or 'default'!r} has no keys.") from None
    return {name: value for name, value in settings.items() if value}
