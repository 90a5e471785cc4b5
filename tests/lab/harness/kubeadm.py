"""Creating the cluster and joining hosts to it with kubeadm."""

import json

from .conda import KUBERNETES_VERSION
from .hosts import run_script
from .images import ETCD_VERSION
from .layout import FIRST_CONTROL_PLANE, KUBECONFIG, REGISTRY, Host

# Not a secret: only the lab's own namespace can reach the API server.
BOOTSTRAP_TOKEN = "rigrig.0000000000000000"
API_ENDPOINT = f"{FIRST_CONTROL_PLANE.address}:6443"
IMPORT_IMAGES_COMMAND = "ctr --namespace k8s.io images import /opt/images/control-plane.tar"


def _build_document(kind: str, **fields: object) -> dict[str, object]:
    return {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": kind, **fields}


def _run_kubeadm(host: Host, subcommand: str, *documents: dict[str, object]) -> None:
    config_text = "\n---\n".join(json.dumps(document) for document in documents)
    run_script(host, f"cat >/root/kubeadm.yaml; kubeadm {subcommand} --config /root/kubeadm.yaml", stdin=config_text)


def init_cluster() -> None:
    """Run `kubeadm init` on the first control-plane host, and save the admin kubeconfig to KUBECONFIG."""
    run_script(FIRST_CONTROL_PLANE, IMPORT_IMAGES_COMMAND)
    _run_kubeadm(
        FIRST_CONTROL_PLANE,
        "init",
        _build_document(
            "InitConfiguration",
            localAPIEndpoint={"advertiseAddress": FIRST_CONTROL_PLANE.address},
            bootstrapTokens=[{"token": BOOTSTRAP_TOKEN, "ttl": "0s"}],
            # The patch points the probes at /health: this etcd has no /livez or /readyz.
            patches={"directory": "/etc/kubernetes/patches"},
            # Preflight would pull images, and the lab has no CoreDNS or kube-proxy image.
            skipPhases=["preflight", "addon"],
        ),
        _build_document(
            "ClusterConfiguration",
            kubernetesVersion=f"v{KUBERNETES_VERSION}",
            imageRepository=REGISTRY,
            controlPlaneEndpoint=API_ENDPOINT,
            encryptionAlgorithm="ECDSA-P256",
            etcd={"local": {"imageTag": ETCD_VERSION, "extraArgs": [{"name": "unsafe-no-fsync", "value": "true"}]}},
        ),
        {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "cgroupDriver": "systemd",
            "failSwapOn": False,
            # A garbage-collected image could not be pulled again.
            "imageGCHighThresholdPercent": 100,
            # Without CAP_SYS_RESOURCE the kubelet can neither lower its OOM score nor raise its limits.
            "oomScoreAdj": 0,
            "maxOpenFiles": 20000,
        },
    )
    KUBECONFIG.write_text(run_script(FIRST_CONTROL_PLANE, "cat /etc/kubernetes/admin.conf"))


def join_control_plane(host: Host) -> None:
    """Copy the cluster's CA and service account keys to `host`, and join it as a control-plane Node."""
    shared_files = "{ca,front-proxy-ca,etcd/ca}.{crt,key} sa.{key,pub}"
    encoded_archive = run_script(FIRST_CONTROL_PLANE, f"cd /etc/kubernetes/pki; tar -c {shared_files} | base64")
    run_script(host, "mkdir /etc/kubernetes/pki; base64 -d | tar -x -C /etc/kubernetes/pki", stdin=encoded_archive)
    run_script(host, IMPORT_IMAGES_COMMAND)
    join_node(host, controlPlane={"localAPIEndpoint": {"advertiseAddress": host.address}})


def leave_etcd(host: Host) -> None:
    """Remove `host` from etcd's members."""
    run_script(host, "kubeadm reset phase remove-etcd-member")


def join_node(host: Host, **fields: object) -> None:
    """Run `kubeadm join` on `host`. `fields` are added to its JoinConfiguration."""
    token_discovery = {"apiServerEndpoint": API_ENDPOINT, "token": BOOTSTRAP_TOKEN, "unsafeSkipCAVerification": True}
    _run_kubeadm(
        host,
        "join",
        _build_document(
            "JoinConfiguration",
            discovery={"bootstrapToken": token_discovery},
            patches={"directory": "/etc/kubernetes/patches"},
            skipPhases=["preflight"],
            **fields,
        ),
    )
