apiVersion: v1
kind: Service
metadata:
  name: shop
  annotations:
    tailscale.com/expose: "true"
    # Without this line, the Service gets a device of its own.
    tailscale.com/proxy-group: apps
spec:
  selector:
    app: shop
  ports:
    - name: http
      port: 80
      targetPort: 8080
